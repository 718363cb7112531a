//! Questions to the kernel's `sock_diag`.

use std::io;

use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_REQUEST, NetlinkBuffer, NetlinkHeader, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_sys::Socket;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    One,
    All,
}

pub fn ask(
    netlink: &Socket,
    request: SockDiagMessage,
    extent: Extent,
    mut take: impl FnMut(SockDiagMessage),
) -> io::Result<()> {
    let mut header = NetlinkHeader::default();
    header.flags = match extent {
        Extent::One => NLM_F_REQUEST,
        Extent::All => NLM_F_REQUEST | NLM_F_DUMP,
    };
    let mut message = NetlinkMessage::new(header, request.into());
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    netlink.send(&bytes, 0)?;

    // The kernel fills no datagram beyond 32 KB.
    let mut datagram: Vec<u8> = Vec::with_capacity(32 << 10);
    loop {
        datagram.clear();
        netlink.recv(&mut datagram, 0)?;
        let mut rest = datagram.as_slice();
        while !rest.is_empty() {
            let buffer = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
            let message = NetlinkMessage::deserialize(rest);
            let length = (buffer.length() as usize).next_multiple_of(4);
            rest = rest.get(length..).unwrap_or_default();
            // Any user may name a socket, and an odd name must not hide the others.
            let Ok(message) = message else { continue };
            match message.payload {
                NetlinkPayload::InnerMessage(answer) => take(answer),
                NetlinkPayload::Done(done) if done.code < 0 => {
                    return Err(io::Error::from_raw_os_error(-done.code));
                }
                NetlinkPayload::Done(_) => return Ok(()),
                NetlinkPayload::Error(error) => return Err(error.to_io()),
                _ => {}
            }
        }
        if extent == Extent::One {
            return Ok(());
        }
    }
}

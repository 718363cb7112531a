//! Turns an event of a Unix connection into those that each of its ends would have over TCP.

use bytemuck::Zeroable;
use sre_ebpf::{Event, FlowKey, flag};

/// The listener's cookie, if this is an end of a Unix connection.
pub fn listener_of(key: &FlowKey) -> Option<u64> {
    let [listener, _]: [u64; 2] = bytemuck::cast(key.local_ip);
    (key.netns == 0).then_some(listener)
}

pub fn at_both_ends(event: &Event) -> impl Iterator<Item = Event> {
    let end = |caller| FlowKey {
        local_ip: bytemuck::cast([event.flow.netns, event.socket]),
        caller,
        ..FlowKey::zeroed()
    };
    let served = Event {
        flow: end(0),
        ..*event
    };
    let calling = (event.flow.caller != 0).then(|| Event {
        flow: end(event.flow.caller),
        // The probe skips bodies as the server's end says.
        socket: !event.socket,
        flags: event.flags ^ flag::OUTBOUND,
        ..*event
    });
    calling.into_iter().chain([served]).flat_map(with_sequel)
}

/// A connection is made in one step, and an end that says goodbye is gone.
fn with_sequel(mut event: Event) -> impl Iterator<Item = Event> {
    let has = |flags| event.flags & flags == flags;
    let sequel = if has(flag::SYN) {
        Some(flag::ESTABLISHED)
    } else {
        has(flag::FIN | flag::OUTBOUND).then_some(flag::CLOSED)
    };
    if has(flag::SYN) && event.flow.caller == 0 {
        event.flags |= flag::AT_LISTENER;
    }
    let sequel = sequel.map(|flags| Event {
        flags: flags | flag::UNIX,
        ..event
    });
    [event].into_iter().chain(sequel)
}

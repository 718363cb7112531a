//! Reports the TCP segments of watched sockets. It parses no protocol and changes no packet.
//!
//! | Hook | Job |
//! |---|---|
//! | `connect4`, `connect6` | tag an outgoing socket with its namespace and process |
//! | `sendmsg4`, `sendmsg6` | the same for a DNS query from a socket that is not connected |
//! | `sockops` | tag sockets on watched ports; report listening, establishment and closing |
//! | `cgroup_skb` ingress, egress | report the segments of tagged sockets, and their DNS messages |
//! | uprobes on OpenSSL and Go | report the plaintext of those that carry TLS |
//! | `fentry`, `fexit` on Unix stream sockets | report the connections to watched listeners |

#![no_std]
#![no_main]
#![allow(unsafe_code, reason = "all of this is the kernel boundary")]

mod cache;
mod go;
mod maps;
mod openssl;
mod packet;
mod report;
mod socket;
mod tls;
mod unix;

use aya_ebpf::macros::{cgroup_skb, cgroup_sock_addr, sock_ops};
use aya_ebpf::programs::{SkBuffContext, SockAddrContext, SockOpsContext};
use sre_ebpf::flag;

const ALLOW: i32 = 1;

#[cgroup_skb(ingress)]
pub fn sre_ingress(context: SkBuffContext) -> i32 {
    packet::observe(&context, 0);
    ALLOW
}

#[cgroup_skb(egress)]
pub fn sre_egress(context: SkBuffContext) -> i32 {
    packet::observe(&context, flag::OUTBOUND);
    ALLOW
}

#[cgroup_sock_addr(connect4)]
pub fn sre_connect4(context: SockAddrContext) -> i32 {
    socket::tag_caller(&context);
    ALLOW
}

#[cgroup_sock_addr(connect6)]
pub fn sre_connect6(context: SockAddrContext) -> i32 {
    socket::tag_caller(&context);
    ALLOW
}

#[cgroup_sock_addr(sendmsg4)]
pub fn sre_sendmsg4(context: SockAddrContext) -> i32 {
    socket::tag_caller(&context);
    ALLOW
}

#[cgroup_sock_addr(sendmsg6)]
pub fn sre_sendmsg6(context: SockAddrContext) -> i32 {
    socket::tag_caller(&context);
    ALLOW
}

#[sock_ops]
pub fn sre_sockops(context: SockOpsContext) -> u32 {
    socket::follow(&context);
    ALLOW as u32
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 4] = *b"GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}

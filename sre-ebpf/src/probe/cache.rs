//! Remembers the namespaces of recent server sockets, which is all that their tags add.
//!
//! Socket storage is three cold pointers away, and was the probe's largest cost. Here, sockets
//! that were made together share cache lines. An entry is one word, so that no reader can see
//! half of one, and a cookie is never used twice, so that none goes stale.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

const SLOT_BITS: u32 = 14;
const NETNS_BITS: u32 = 28;

/// The rest of the cookie, above the namespace.
#[map]
static NAMESPACES: Array<u64> = Array::with_max_entries(1 << SLOT_BITS, 0);

#[inline(always)]
fn slot(cookie: u64) -> Option<*mut u64> {
    NAMESPACES.get_ptr_mut(cookie as u32 % (1 << SLOT_BITS))
}

#[inline(always)]
pub fn namespace_of(cookie: u64) -> Option<u64> {
    // SAFETY: an array's values are aligned and never freed.
    let entry = unsafe { slot(cookie)?.read_volatile() };
    (entry != 0 && entry >> NETNS_BITS == cookie >> SLOT_BITS).then_some(entry % (1 << NETNS_BITS))
}

#[inline(always)]
pub fn remember(cookie: u64, netns: u64) {
    let rest = cookie >> SLOT_BITS;
    let fits = netns >> NETNS_BITS == 0 && rest >> (u64::BITS - NETNS_BITS) == 0;
    if fits && let Some(slot) = slot(cookie) {
        // SAFETY: an array's values are aligned and never freed.
        unsafe { slot.write_volatile(rest << NETNS_BITS | netns) };
    }
}

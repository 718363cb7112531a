use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::btf_maps::SkStorage;
use aya_ebpf::macros::{btf_map, map};
use aya_ebpf::maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf};
use sre_ebpf::{
    LEAST_RING_BYTES, Losses, MAX_PORTS, MAX_PROCESSES, MAX_SEEDS, MAX_SESSIONS, Session, Tag,
};

#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(LEAST_RING_BYTES, 0);

/// The loader sets it.
#[unsafe(no_mangle)]
pub static RING_BYTES: u32 = LEAST_RING_BYTES;

/// Lives and dies with the socket, so churn can neither fill it nor evict an idle connection.
#[btf_map]
pub static TAGS: SkStorage<Tag> = SkStorage::new();

/// Tags for older sockets, by cookie.
#[map]
pub static SEEDS: HashMap<u64, Tag> = HashMap::with_max_entries(MAX_SEEDS, BPF_F_NO_PREALLOC);

/// The `hint` bits of each port.
#[map]
pub static HINTS: Array<u8> = Array::with_max_entries(1 << 16, 0);

/// The watched pairs of namespace and port.
#[map]
pub static PORTS: HashMap<[u64; 2], u8> = HashMap::with_max_entries(MAX_PORTS, 0);

/// An `interest` for each process.
#[map]
pub static PROCESSES: HashMap<u32, u8> = HashMap::with_max_entries(MAX_PROCESSES, 0);

/// From socket cookie and `STREAM` bits to the start and end of a body that needs no copying.
#[map]
pub static SKIPS: LruHashMap<[u64; 2], [u32; 2]> = LruHashMap::with_max_entries(8192, 0);

/// By process and `SSL` pointer.
#[map]
pub static SESSIONS: HashMap<[u64; 2], Session> = HashMap::with_max_entries(MAX_SESSIONS, 0);

#[map]
static LOSSES: PerCpuArray<Losses> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn count_loss(count: impl FnOnce(&mut Losses)) {
    if let Some(losses) = LOSSES.get_ptr_mut(0) {
        // SAFETY: the value is this CPU's own and is never freed.
        count(unsafe { &mut *losses });
    }
}

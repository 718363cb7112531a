#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// A TCP segment, or a piece of a large one.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub direction: Direction,
    /// As in the TCP header: a SYN's own number comes before its first byte.
    pub seq: u32,
    /// Payload bytes on the wire.
    pub len: u32,
    /// The first bytes of those. The rest, if any, is a gap.
    pub payload: &'a [u8],
    pub syn: bool,
    pub fin: bool,
    pub rst: bool,
    /// On the kernel's monotonic clock.
    pub time_ns: u64,
}

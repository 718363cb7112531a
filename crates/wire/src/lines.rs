//! Splits a stream into lines, in place unless a line spans segments.

/// Of a longer line that spans segments, only both ends are kept.
const KEPT_START: usize = 1024;
const KEPT_END: usize = 32;

#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    /// `partial` holds a line that was already returned.
    spent: bool,
}

impl Lines {
    /// Takes the next line without its ending, or all the bytes if they end none.
    #[inline]
    pub fn next<'a, 'b: 'a>(&'a mut self, bytes: &mut &'b [u8]) -> Option<&'a [u8]> {
        if self.spent {
            self.clear();
        }
        let Some(end) = memchr::memchr(b'\n', bytes) else {
            self.keep(std::mem::take(bytes));
            return None;
        };
        let mut line = &bytes[..end];
        *bytes = &bytes[end + 1..];
        if !self.partial.is_empty() {
            self.keep(line);
            self.spent = true;
            line = &self.partial;
        }
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    }

    /// The start of a line that has not ended yet.
    pub fn partial(&self) -> &[u8] {
        if self.spent { &[] } else { &self.partial }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = KEPT_START.saturating_sub(self.partial.len());
        let (start, rest) = bytes.split_at(room.min(bytes.len()));
        self.partial.extend_from_slice(start);
        let end = &rest[rest.len().saturating_sub(KEPT_END)..];
        self.partial.extend_from_slice(end);
        if self.partial.len() > KEPT_START + KEPT_END {
            let end_start = self.partial.len() - KEPT_END;
            self.partial.drain(KEPT_START..end_start);
        }
    }
}

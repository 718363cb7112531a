//! Flow control, by which a slow client holds up a reply.

use crate::frames::number_at;

const DEFAULT_WINDOW: i64 = 65_535;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];

/// What the client has granted, less what the server has sent.
#[derive(Clone, Copy, Default)]
pub struct Credit(i64);

impl Credit {
    pub fn add(&mut self, bytes: i64) {
        self.0 = self.0.saturating_add(bytes);
    }
}

pub struct Windows {
    pub connection: Credit,
    initial: i64,
}

impl Default for Windows {
    fn default() -> Self {
        Self {
            connection: Credit::default(),
            initial: DEFAULT_WINDOW,
        }
    }
}

impl Windows {
    pub fn read_settings(&mut self, payload: &[u8]) {
        for setting in payload.chunks_exact(6) {
            if let Some(size) = number_at(setting, 2)
                && setting.starts_with(&INITIAL_WINDOW_SIZE)
            {
                self.initial = size.into();
            }
        }
    }

    pub fn have_room(&self, stream: Credit) -> bool {
        self.connection.0 > -DEFAULT_WINDOW && stream.0 > -self.initial
    }
}

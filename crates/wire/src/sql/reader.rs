//! Feeds a database's frames to its session, and starts afresh when that loses its place.

use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Step};
use crate::opaque::Opaque;
use crate::open_requests::OpenRequests;
use crate::report::Report;
use crate::turns::Turns;
use crate::{Direction, Outcome, Protocol};

/// The prepared statements that a session remembers.
pub const MAX_STATEMENTS: usize = 512;

/// Why the frames cannot be followed as they were.
pub enum Stop {
    Lost,
    Tls,
    /// Compressed, or encrypted in another way.
    Unreadable,
    /// It has become a replica's feed.
    Feed,
}

/// It starts out as if joined midway.
pub trait SqlSession: Default + Send + Sync + 'static {
    const PROTOCOL: Protocol;
    type Note;

    fn opened(&mut self);

    fn established(&mut self, _report: &mut Report) {}

    /// Sees each segment first, to find its place or take bytes that belong to no frame.
    fn begin(&mut self, way: Direction, bytes: &mut &[u8], frames: &Frames) -> Result<(), Stop>;

    fn is_in_step(&self) -> bool;

    fn split(&self, way: Direction, bytes: &mut &[u8], frames: &mut Frames, now_ns: u64) -> Step;

    /// Sees the frame in hand, whole or not.
    fn take(
        &mut self,
        way: Direction,
        frames: &Frames,
        is_whole: bool,
        report: &mut Report,
    ) -> Result<(), Stop>;

    fn end(&mut self, end: End, report: &mut Report);

    fn requests(&self) -> &OpenRequests<Self::Note>;

    fn shrink(&mut self);
}

#[derive(Default)]
pub struct Reader<S> {
    frames: [Frames; 2],
    session: S,
}

impl<S: SqlSession> Reader<S> {
    /// Only a stop that needs another framer is passed on.
    fn take(&mut self, step: Step, way: Direction, report: &mut Report) -> Result<(), Stop> {
        let taken = match step {
            Step::Garbage => Err(Stop::Lost),
            step => {
                (self.session).take(way, &self.frames[way as usize], step == Step::Frame, report)
            }
        };
        let Err(Stop::Lost) = taken else {
            return taken;
        };
        self.lose(way, report);
        Ok(())
    }

    fn lose(&mut self, way: Direction, report: &mut Report) {
        report.count_loss();
        if way == Direction::ToServer && self.session.requests().is_empty() {
            report.emit_unknown(S::PROTOCOL);
        }
        self.session.end(End::Forced(Outcome::Unknown), report);
        *self = Self::default();
    }

    fn read(&mut self, way: Direction, bytes: &mut &[u8], report: &mut Report) -> Result<(), Stop> {
        self.session.begin(way, bytes, &self.frames[way as usize])?;
        while !bytes.is_empty() && self.session.is_in_step() {
            let step =
                (self.session).split(way, bytes, &mut self.frames[way as usize], report.now_ns);
            self.take(step, way, report)?;
        }
        Ok(())
    }
}

impl<S: SqlSession> Framer for Reader<S> {
    fn opened(&mut self) {
        self.session.opened();
    }

    fn established(&mut self, report: &mut Report) {
        self.session.established(report);
    }

    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        match self.read(way, &mut bytes, report).err()? {
            Stop::Lost => None,
            Stop::Tls => Handover::to(Turns::tls(), bytes),
            Stop::Unreadable => Handover::to(Turns::default(), bytes),
            Stop::Feed => {
                self.session.end(End::Forced(Outcome::Unknown), report);
                Handover::to(Opaque, &[])
            }
        }
    }

    fn gap(&mut self, way: Direction, len: u64, report: &mut Report) {
        if self.session.is_in_step() {
            let step = self.frames[way as usize].gap(len);
            match self.take(step, way, report) {
                Ok(()) | Err(Stop::Feed) => {}
                Err(_) => self.lose(way, report),
            }
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        self.session.end(end, report);
    }

    fn tick(&mut self, _: &mut Report) {
        self.session.shrink();
        self.frames.iter_mut().for_each(Frames::shrink);
    }

    fn skippable(&self, way: Direction) -> u64 {
        self.frames[way as usize].skippable()
    }

    fn replying(&self) -> bool {
        self.session.requests().replying()
    }

    fn waiting(&self) -> Waiters<'_> {
        self.session.requests().waiting()
    }
}

//! Reads the host on other threads, and waits for them only until a deadline. A look at a file or
//! at a process can take any time, and nothing can interrupt it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::support::locked;

/// The longest that the loop waits for one round of reads.
pub const DEADLINE: Duration = Duration::from_millis(250);
/// What was asked for longer ago says nothing of the present. It lets a read be one tick late.
pub const FRESH_FOR: Duration = Duration::from_millis(2500);
/// With no read ending for this long, those in the queue get further threads.
const STUCK_AFTER: Duration = Duration::from_millis(20);

type Read = Box<dyn FnOnce() + Send>;

/// The reads of one round. One thread does them all, unless it gets stuck.
pub struct Readers {
    queue: Arc<Mutex<VecDeque<Read>>>,
    round: (Sender<()>, Receiver<()>),
}

impl Default for Readers {
    fn default() -> Self {
        Self {
            queue: Arc::default(),
            round: mpsc::channel(),
        }
    }
}

impl Readers {
    /// Starts what has been asked for, and returns when that is done or the time is up. Reads of
    /// earlier rounds are not waited for again.
    pub fn run(&mut self, time: Duration) {
        let ended = std::mem::replace(&mut self.round, mpsc::channel()).1;
        let (deadline, mut threads) = (Instant::now() + time, 1);
        self.add_threads(threads);
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            match ended.recv_timeout(left.min(STUCK_AFTER)) {
                Ok(()) => threads = 1,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    self.add_threads(threads);
                    threads = threads.saturating_mul(2);
                }
            }
        }
    }

    /// Not the runtime's, which would wait for a stuck one when the daemon stops.
    fn add_threads(&self, most: usize) {
        let count = most.min(locked(&self.queue).len());
        for _ in 0..count {
            let queue = self.queue.clone();
            let work =
                move || std::iter::from_fn(|| locked(&queue).pop_front()).for_each(|read| read());
            if let Err(error) = std::thread::Builder::new()
                .name("reader".into())
                .spawn(work)
            {
                return tracing::error!("cannot start a thread to read the host: {error}");
            }
        }
    }
}

/// Something that is read again and again, with what it keeps in between. It has one read under
/// way at most, so one that hangs holds one thread.
pub struct Source<State, Answer> {
    state: Arc<Mutex<State>>,
    asked: Option<(Instant, Receiver<Answer>)>,
}

impl<State: Default, Answer> Default for Source<State, Answer> {
    fn default() -> Self {
        Self::new(State::default())
    }
}

impl<State, Answer> Source<State, Answer> {
    pub fn new(state: State) -> Self {
        Self {
            state: Arc::new(Mutex::new(state)),
            asked: None,
        }
    }

    /// Does nothing, and returns false, until the last answer has been taken.
    pub fn ask(
        &mut self,
        readers: &Readers,
        read: impl FnOnce(&mut State) -> Answer + Send + 'static,
    ) -> bool
    where
        State: Send + 'static,
        Answer: Send + 'static,
    {
        if self.asked.is_some() {
            return false;
        }
        let (state, ended) = (self.state.clone(), readers.round.0.clone());
        let (answer, answered) = mpsc::channel();
        self.asked = Some((Instant::now(), answered));
        locked(&readers.queue).push_back(Box::new(move || {
            answer.send(read(&mut locked(&state))).ok();
            ended.send(()).ok();
        }));
        true
    }

    /// The answer, with the time of the question.
    pub fn take(&mut self) -> Option<(Answer, Instant)> {
        let answer = match self.asked.as_ref()?.1.try_recv() {
            Err(TryRecvError::Empty) => return None,
            // A read that panicked is asked for again.
            answer => answer.ok(),
        };
        answer.zip(self.asked.take().map(|it| it.0))
    }

    /// The answer, unless it is too old to be true.
    pub fn take_fresh(&mut self) -> Option<Answer> {
        let (answer, asked) = self.take()?;
        (asked.elapsed() < FRESH_FOR).then_some(answer)
    }

    pub fn is_late(&self) -> bool {
        (self.asked.as_ref()).is_some_and(|it| it.0.elapsed() >= FRESH_FOR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer_of<State, Answer>(
        source: &mut Source<State, Answer>,
        readers: &mut Readers,
    ) -> Answer {
        let round = || {
            readers.run(DEADLINE);
            source.take()
        };
        std::iter::repeat_with(round).flatten().next().unwrap().0
    }

    #[test]
    fn reads_that_hang_hold_up_no_other_and_are_not_repeated() {
        let (mut readers, gate) = (Readers::default(), Arc::new(Mutex::new(())));
        let closed = locked(&gate);
        let mut hung = Vec::from_iter((0..20).map(|_| Source::<(), ()>::default()));
        for source in &mut hung {
            let gate = gate.clone();
            assert!(source.ask(&readers, move |()| drop(locked(&gate))));
        }
        let mut quick = Source::<u32, u32>::default();
        for expected in [1, 2] {
            quick.ask(&readers, |count| {
                *count += 1;
                *count
            });
            assert_eq!(answer_of(&mut quick, &mut readers), expected);
        }
        assert!(hung[0].take().is_none() && !hung[0].ask(&readers, |()| ()));
        drop(closed);
        answer_of(&mut hung[0], &mut readers);
    }
}

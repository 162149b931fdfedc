//! The stage behind filter, map and tokenize: a pure function of each item.
//!
//! With workers it hands them chunks of items, a few ahead, and takes the results in order. An error
//! waits for its turn like any item. The stage saves nothing, since each item brings its cursor.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use firebox_core::{BoxError, Context, Error, Result};
use rayon::ThreadPool;

use crate::dataset::without_panic;
use crate::stream::run::Run;
use crate::stream::stage::{Input, Next, Stage, StallGuard, Tag};

/// The largest chunk. It is enough work to be worth waking a thread for.
const CHUNK_BYTES: usize = 64 << 10;
/// The first chunk is one item, and each is 1/`GROWTH` larger than the one before. So the first
/// batch comes quickly, and a stream of which little is taken reads little ahead.
const GROWTH: usize = 32;
const CHUNKS_PER_WORKER: usize = 4;

/// `None` drops the item.
pub(crate) type Function<T, U> =
    Arc<dyn Fn(T, &mut Tag) -> Result<Option<U>, BoxError> + Send + Sync>;

type Chunk<T> = Vec<Result<Next<T>>>;

pub(crate) struct Map<T, U> {
    /// None once it has ended or failed.
    input: Option<Input<T>>,
    function: Function<T, U>,
    /// What the function does, such as "filter".
    verb: &'static str,
    run: Arc<Run>,
    chunk_bytes: usize,
    pending: VecDeque<Receiver<Chunk<Option<U>>>>,
    done: std::vec::IntoIter<Result<Next<Option<U>>>>,
    guard: StallGuard,
}

impl<T: Send + 'static, U: Send + 'static> Map<T, U> {
    pub(crate) fn new(
        input: Input<T>,
        verb: &'static str,
        function: Function<T, U>,
        run: Arc<Run>,
    ) -> Self {
        let (pending, done, guard) = Default::default();
        Self { input: Some(input), function, verb, run, chunk_bytes: 1, pending, done, guard }
    }

    fn pull(&mut self) -> Option<Result<Next<T>>> {
        let next = self.input.as_mut()?.next();
        self.input.take_if(|_| !matches!(next, Ok(Next::Item(..))));
        Some(next)
    }

    fn next_from(&mut self, workers: &ThreadPool) -> Option<Result<Next<Option<U>>>> {
        if self.done.len() == 0 {
            while self.pending.len() < CHUNKS_PER_WORKER * workers.current_num_threads()
                && self.input.is_some()
            {
                self.hand_out(workers);
            }
            self.done = self.pending.pop_front()?.recv().ok()?.into_iter();
        }
        self.done.next()
    }

    fn hand_out(&mut self, workers: &ThreadPool) {
        let (mut chunk, mut size) = (Chunk::new(), 0);
        while size < self.chunk_bytes
            && let Some(next) = self.pull()
        {
            if let Ok(Next::Item(_, tag)) = &next {
                size += tag.size;
            }
            chunk.push(next);
        }
        self.chunk_bytes = CHUNK_BYTES.min(self.chunk_bytes + size / GROWTH);
        let (sender, receiver) = sync_channel(1);
        let (function, verb, run) = (self.function.clone(), self.verb, Arc::downgrade(&self.run));
        workers.spawn(move || {
            // Nobody waits for the chunks of a stream that has been closed.
            let wanted = chunk.into_iter().take_while(|_| run.strong_count() > 0);
            let _ = sender.send(wanted.map(|next| apply(&function, verb, next)).collect());
        });
        self.pending.push_back(receiver);
    }
}

impl<T: Send + 'static, U: Send + 'static> Stage<U> for Map<T, U> {
    fn next(&mut self) -> Result<Next<U>> {
        let run = self.run.clone();
        loop {
            let next = match &run.workers {
                Some(workers) => self.next_from(workers),
                None => self.pull().map(|next| apply(&self.function, self.verb, next)),
            };
            match next.ok_or_else(|| Error::new("a worker of the stream has ended early"))?? {
                Next::Item(value, tag) => {
                    self.guard.note(value.is_some(), &tag, "the filter has let nothing through")?;
                    if let Some(value) = value {
                        return Ok(Next::Item(value, tag));
                    }
                }
                Next::End(cursor) => return Ok(Next::End(cursor)),
            }
        }
    }
}

fn apply<T, U>(
    function: &Function<T, U>,
    verb: &str,
    next: Result<Next<T>>,
) -> Result<Next<Option<U>>> {
    let (value, mut tag) = match next? {
        Next::Item(value, tag) => (value, tag),
        Next::End(cursor) => return Ok(Next::End(cursor)),
    };
    let value = without_panic(|| function(value, &mut tag)).context(|| {
        format!("cannot {verb} the item from {}", tag.origin.shard.at(tag.origin.line))
    })?;
    Ok(Next::Item(value, tag))
}

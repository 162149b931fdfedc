//! The last stage: global batches, and this rank's slice of each.

use firebox_core::Result;
use firebox_core::internal::probe::{Samples, is_replay};
use firebox_engine::Position;

use crate::share::Share;
use crate::stream::cursor::Progress;
use crate::stream::stage::{Input, Next, Origin};

/// A rank's slice of a batch.
pub(crate) struct Slice<T> {
    pub(crate) batch: T,
    /// Which records the slice holds. A filler has none.
    pub(crate) samples: Samples,
}

pub(crate) struct Batches<T> {
    /// None once it has ended.
    input: Option<Input<T>>,
    size: usize,
    position: Position,
    progress: Progress,
}

impl<T> Batches<T> {
    /// `input` stands at the cursor of `progress`.
    pub(crate) fn new(
        input: Input<T>,
        size: usize,
        position: Position,
        progress: Progress,
    ) -> Self {
        Self { input: Some(input), size, position, progress }
    }

    pub(crate) fn progress(&self) -> Progress {
        self.progress.clone()
    }

    pub(crate) fn next(&mut self) -> Result<Option<Slice<Vec<T>>>> {
        loop {
            let mut batch = self.next_global()?;
            if batch.is_empty() {
                return Ok(None);
            }
            if let Some(Share { items, samples }) = Share::of(batch.len(), &self.position) {
                let (batch, origins): (_, Vec<_>) = batch.drain(items).unzip();
                return Ok(Some(Slice { batch, samples: describe(&origins[..samples]) }));
            }
        }
    }

    /// Each item with the records that it comes from.
    fn next_global(&mut self) -> Result<Vec<(T, Vec<Origin>)>> {
        let Progress { cursor, counts } = &mut self.progress;
        let (mut batch, before) = (Vec::new(), cursor.reaches(counts.len()));
        while batch.len() < self.size
            && let Some(input) = &mut self.input
        {
            match input.next()? {
                Next::Item(item, mut tag) => {
                    counts[tag.origin.source].items += 1;
                    for (source, tokens) in tag.tokens {
                        counts[source].tokens += tokens as u64;
                    }
                    tag.earlier_origins.push(tag.origin);
                    batch.push((item, tag.earlier_origins));
                    *cursor = tag.after;
                }
                Next::End(end) => (*cursor, self.input) = (end, None),
            }
        }
        // The cursor starts afresh with each of the engine's passes, and the counts do not.
        for ((now, before), counts) in cursor.reaches(counts.len()).iter().zip(before).zip(counts) {
            counts.passes += now.passes.saturating_sub(before.passes);
            counts.skipped += now.skipped.saturating_sub(before.skipped);
        }
        Ok(batch)
    }
}

fn describe(origins: &[Vec<Origin>]) -> Samples {
    let mut samples = Samples::new(origins.len(), origins.iter().flatten().map(|one| one.key));
    if is_replay() {
        let places = |of_item: &Vec<Origin>| {
            Vec::from_iter(of_item.iter().map(|one| one.shard.at(one.line))).join(" and ")
        };
        samples.places = origins.iter().map(places).collect();
    }
    samples
}

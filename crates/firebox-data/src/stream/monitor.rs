use firebox_core::{Result, warning};
use firebox_engine::{Attachment, Cx, Stage};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};

use super::cursor::Counts;
use super::state::SharedProgress;

/// Publishes what a stream has given, on all ranks together and since the run began.
/// [`StreamLoader::monitor`](crate::StreamLoader::monitor) makes it, and
/// [`StreamLoader`](crate::StreamLoader) has an example.
///
/// | Metric | Is |
/// |---|---|
/// | `data/items` | the items in all batches |
/// | `data/tokens` | their tokens, if the stream tokenizes or packs |
/// | `data/<corpus>/share` | its part of the tokens, or of the items if there are none |
/// | `data/<corpus>/passes` | the passes over it that are complete |
/// | `data/<corpus>/skipped` | its bad records that were skipped, in all passes |
#[derive(Debug)]
pub struct StreamMonitor {
    /// For each corpus, the names of its share, its passes and its skipped records.
    metrics: Vec<[String; 3]>,
    progress: SharedProgress,
    has_warned: bool,
}

impl StreamMonitor {
    pub(crate) fn new<'a>(
        corpora: impl Iterator<Item = &'a str>,
        progress: SharedProgress,
    ) -> Self {
        let mut metrics = Vec::<[String; 3]>::new();
        for corpus in corpora {
            let names =
                |name: &str| ["share", "passes", "skipped"].map(|of| format!("data/{name}/{of}"));
            // Folders of shards are often all called `train`.
            let numbered = (2..).map(|number| names(&format!("{corpus}-{number}")));
            let free =
                [names(corpus)].into_iter().chain(numbered).find(|new| !metrics.contains(new));
            metrics.extend(free);
        }
        Self { metrics, progress, has_warned: false }
    }
}

impl<B, U, T, O> Attachment<B, U, T, O> for StreamMonitor {
    fn name(&self) -> String {
        "monitor data".into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED | EPOCH_COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let counts = &self.progress.lock().counts;
        let sum = |of: fn(&Counts) -> u64| counts.iter().map(of).sum::<u64>() as f64;
        let (items, tokens) = (sum(|counts| counts.items), sum(|counts| counts.tokens));
        if items == 0.0 && cx.iteration() > 0 {
            if !std::mem::replace(&mut self.has_warned, true) {
                warning!("the loader that made the monitor is not in use; a clone needs its own");
            }
            return Ok(());
        }
        cx.set_metric("data/items", items);
        if tokens > 0.0 {
            cx.set_metric("data/tokens", tokens);
        }
        for ([share, passes, skipped], own) in self.metrics.iter().zip(counts) {
            let (part, all) = if tokens > 0.0 { (own.tokens, tokens) } else { (own.items, items) };
            cx.set_metric(share, part as f64 / all.max(1.0));
            cx.set_metric(passes, own.passes as f64);
            cx.set_metric(skipped, own.skipped as f64);
        }
        Ok(())
    }
}

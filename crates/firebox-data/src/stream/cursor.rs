//! Where a stream stands. It is saved, so fields may be added with a default, but never changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::records::Place;

/// No real count is this large. Below it, counting on from a saved position cannot overflow.
const MAX_COUNT: u64 = 1 << 62;

/// How far a stream has come, on all ranks together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) cursor: Cursor,
    /// For each corpus, since the run began.
    pub(crate) counts: Vec<Counts>,
}

/// What the batches have taken from one corpus.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) items: u64,
    pub(crate) tokens: u64,
    pub(crate) passes: u64,
    pub(crate) skipped: u64,
}

/// The position of a stage and of all before it. A stage without state passes it on unchanged.
/// Each item has one, so a clone is cheap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cursor {
    #[default]
    Start,
    Corpus {
        /// Which of the stream's corpora it is.
        source: usize,
        window: Arc<WindowStart>,
        /// The records of the window that have been given out.
        given: usize,
        /// The bad records up to the end of what has been read.
        skipped: u64,
    },
    /// For each input, the items taken from it and its cursor.
    Mix(Arc<[(u64, Cursor)]>),
    Pack {
        /// Before the document that the next sequence begins with.
        input: Arc<Cursor>,
        /// The tokens of that document that have been given out.
        given: usize,
    },
}

/// Where the reading of a window of records begins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WindowStart {
    /// The passes over the corpus before this one.
    pub(crate) pass: u64,
    /// The windows of this pass before this one.
    pub(crate) index: u64,
    /// The shards of this pass that have been begun.
    pub(crate) begun: usize,
    /// Those that have not been finished, by their index in the corpus.
    pub(crate) open: Vec<(usize, Place)>,
    pub(crate) skipped: u64,
}

/// How far one corpus has been read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reach {
    pub(crate) passes: u64,
    pub(crate) skipped: u64,
}

impl Progress {
    /// Whether every number that a stream adds to is below [`MAX_COUNT`].
    pub(crate) fn is_in_range(&self) -> bool {
        let counts = self.counts.iter().flat_map(|of| [of.items, of.tokens, of.passes, of.skipped]);
        counts.fold(self.cursor.largest_count(), u64::max) < MAX_COUNT
    }
}

impl Cursor {
    fn largest_count(&self) -> u64 {
        match self {
            Self::Start => 0,
            Self::Corpus { window, skipped, .. } => {
                let places = window.open.iter().map(|(_, place)| place.largest_count());
                places.chain([window.pass, window.index, window.skipped]).fold(*skipped, u64::max)
            }
            Self::Mix(inputs) => {
                inputs.iter().map(|(taken, at)| at.largest_count().max(*taken)).fold(0, u64::max)
            }
            Self::Pack { input, .. } => input.largest_count(),
        }
    }

    /// How far each of the stream's `sources` corpora has been read.
    pub(crate) fn reaches(&self, sources: usize) -> Vec<Reach> {
        let mut reaches = vec![Reach::default(); sources];
        self.note_reaches(&mut reaches);
        reaches
    }

    fn note_reaches(&self, reaches: &mut [Reach]) {
        match self {
            Self::Start => {}
            Self::Corpus { source, window, skipped, .. } => {
                if let Some(reach) = reaches.get_mut(*source) {
                    *reach = Reach { passes: window.pass, skipped: *skipped };
                }
            }
            Self::Mix(inputs) => inputs.iter().for_each(|(_, input)| input.note_reaches(reaches)),
            Self::Pack { input, .. } => input.note_reaches(reaches),
        }
    }

    /// The passes that all of its corpora have completed.
    pub(crate) fn passes(&self) -> u64 {
        match self {
            Self::Start => 0,
            Self::Corpus { window, .. } => window.pass,
            Self::Mix(inputs) => inputs.iter().map(|(_, input)| input.passes()).min().unwrap_or(0),
            Self::Pack { input, .. } => input.passes(),
        }
    }
}

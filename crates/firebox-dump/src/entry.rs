//! The values that files hold, as the readers hand them to the comparator.

use std::cmp::Ordering;
use std::sync::Arc;

use firebox_core::Result;

use crate::label::Label;
use crate::view::View;

/// One value of a side.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub label: Label,
    /// The name of its file, or nothing for a tensor in memory.
    pub file: Option<String>,
    /// Whether its name is a key among others in its file.
    pub is_keyed: bool,
    pub order: Order,
    pub content: Content,
    /// The dump that contains it, as when a tuple was dumped. SGLang's rules compare only that.
    pub holder: Option<Arc<Entry>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Tensor(View),
    /// A value of this Python type.
    Other(String),
    /// Why it cannot be read.
    Unreadable(String),
}

impl From<Result<View>> for Content {
    fn from(view: Result<View>) -> Self {
        view.map_or_else(|error| Self::Unreadable(error.to_string()), Self::Tensor)
    }
}

/// What a side's entries are ordered by, from the least informative to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Name,
    Stored,
    Execution,
}

/// What a format's reader found in a file.
pub(crate) enum Found {
    /// The file is not one of tensors.
    Nothing,
    /// One value, with the label that the file gives it, if it does.
    One(Option<Label>, Content),
    /// Values by their keys. One without a key goes by the file's name.
    Many(Vec<(String, Content)>, Order),
    /// A Python object.
    Object {
        label: Option<Label>,
        /// What it is to a reader that does not look inside.
        itself: Content,
        /// The tensors in it by their paths. If it is a tensor itself, that path is empty.
        tensors: Vec<(String, Content)>,
    },
}

/// The path of `key` within `path`. Either may be empty.
pub(crate) fn join(path: &str, key: &str) -> String {
    [path, key].join(if path.is_empty() || key.is_empty() { "" } else { "." })
}

/// Orders names so that `layer2` comes before `layer10`.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    fn runs(name: &str) -> impl Iterator<Item = (bool, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
            if !run[0].is_ascii_digit() {
                return (true, 0, run);
            }
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (false, digits.len(), digits)
        })
    }
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

use std::fmt;

use firebox_core::Model;

use crate::Locate;

/// The learner that a monitor looks at.
pub(super) struct NamedLearner<U, M: Model> {
    name: String,
    pub(super) locate: Locate<U, M>,
}

impl<U, M: Model> NamedLearner<U, M> {
    pub(super) fn new(name: &str, locate: Locate<U, M>) -> Self {
        Self { name: name.into(), locate }
    }

    /// `key` below the learner's name, if it has one.
    pub(super) fn key(&self, key: &str) -> String {
        if self.name.is_empty() { key.into() } else { format!("{}/{key}", self.name) }
    }
}

impl<U, M: Model> fmt::Debug for NamedLearner<U, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

use std::collections::VecDeque;
use std::sync::Arc;

use crate::entry::Entry;

/// The records that a logger has not made durable yet, oldest first. It has been given those at
/// the front.
#[derive(Default)]
pub(super) struct Backlog {
    entries: VecDeque<(Arc<Entry>, usize)>,
    bytes: usize,
    delivered: usize,
    delivered_bytes: usize,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A single record fits, however large.
    pub(super) fn has_room(&self, bytes: usize, limit: usize) -> bool {
        self.is_empty() || self.bytes.saturating_add(bytes) <= limit
    }

    pub(super) fn push(&mut self, entry: Arc<Entry>, bytes: usize) {
        self.bytes += bytes;
        self.entries.push_back((entry, bytes));
    }

    pub(super) fn to_vec(&self) -> Vec<Arc<Entry>> {
        self.entries.iter().map(|(entry, _)| entry.clone()).collect()
    }

    /// The first record that the logger has not been given.
    pub(super) fn next(&self) -> Option<&Arc<Entry>> {
        self.entries.get(self.delivered).map(|(entry, _)| entry)
    }

    /// Notes that the logger has been given [`next`](Self::next).
    pub(super) fn advance(&mut self) {
        if let Some((_, bytes)) = self.entries.get(self.delivered) {
            self.delivered_bytes += bytes;
            self.delivered += 1;
        }
    }

    pub(super) fn delivered_bytes(&self) -> usize {
        self.delivered_bytes
    }

    /// Forgets the records that the logger has been given.
    pub(super) fn remove_delivered(&mut self) {
        self.entries.drain(..std::mem::take(&mut self.delivered));
        self.bytes -= std::mem::take(&mut self.delivered_bytes);
    }
}

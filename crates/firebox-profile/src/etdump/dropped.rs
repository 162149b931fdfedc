//! How a profile says what is missing from it.

use super::schema::{Event, Int, Root, Value, ValueType};

/// How much a profiler had no room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// Tensors that did not fit into the debug buffer.
    pub tensors: u64,
    /// Scopes and tensors past the limit on events.
    pub events: u64,
}

/// ETDump has no mark for a loss, so the counts are logged as integers under these names.
const NOTES: [&str; 2] = ["firebox/dropped_tensors", "firebox/dropped_events"];

impl Dropped {
    pub(super) fn noted_in(root: &Root) -> Self {
        let [tensors, events] = NOTES.map(|name| {
            let mut all = root.debug_events().map(|(.., event)| event);
            let note = all.find(|event| event.name.as_deref() == Some(name));
            let count = note.and_then(|note| note.debug_entry.int_value.as_ref());
            count.map_or(0, |count| count.int_val.try_into().unwrap_or(0))
        });
        Self { tensors, events }
    }

    pub(crate) fn note_in(self, events: &mut Vec<Event>) {
        for (name, count) in NOTES.into_iter().zip([self.tensors, self.events]) {
            if count > 0 {
                let int_value = Some(Int { int_val: count.cast_signed() });
                let value = Value { val: ValueType::Int, int_value, ..Value::default() };
                events.push(Event::value(events.len() as i32, name.into(), value));
            }
        }
    }
}

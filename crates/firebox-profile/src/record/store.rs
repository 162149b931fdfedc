//! The finished runs of a profiler, and its limits.

use firebox_core::{DType, HostTensor, Result, warning};

use super::options::Options;
use crate::etdump::Dropped;
use crate::etdump::buffer::DebugBuffer;
use crate::etdump::schema::{Event, Root, RunData, Tensor, UNSET, VERSION};

/// Half of the largest FlatBuffer, so that a file can be written whatever `max_events` is.
const FILE_BUDGET: usize = 1 << 30;
/// More than the tables of any event take, apart from its name and its shape.
const EVENT_BYTES: usize = 192;

pub(super) struct Store {
    options: Options,
    runs: Vec<RunData>,
    buffer: DebugBuffer,
    events: usize,
    file_bytes: usize,
    dropped: Dropped,
}

impl Store {
    pub(super) fn new(options: Options) -> Self {
        let (buffer, dropped) = Default::default();
        Self { options, runs: Vec::new(), buffer, events: 0, file_bytes: 0, dropped }
    }

    pub(super) fn dropped(&self) -> Dropped {
        self.dropped
    }

    /// Takes room for an event whose name and shape take `bytes`, or counts it as dropped.
    pub(super) fn admit_event(&mut self, bytes: usize) -> bool {
        let file_bytes = self.file_bytes + EVENT_BYTES + bytes;
        let fits = self.events < self.options.max_events && file_bytes <= FILE_BUDGET;
        if fits {
            (self.events, self.file_bytes) = (self.events + 1, file_bytes);
        } else {
            self.dropped.events += 1;
            if self.dropped.events == 1 {
                warning!(
                    "the profile is full at {} events, so later ones are dropped; record fewer \
                     steps or raise `max_events`",
                    self.events
                );
            }
        }
        fits
    }

    /// Whether the debug buffer has room for such a tensor. If not, it counts as dropped.
    pub(super) fn admit_tensor(&mut self, name: &str, dtype: DType, shape: &[usize]) -> bool {
        let size = self.options.debug_buffer_size;
        let fits = self.buffer.has_room(dtype, shape, size);
        if !fits {
            self.dropped.tensors += 1;
            if self.dropped.tensors == 1 {
                warning!(
                    "the debug buffer of {size} bytes has no room for `{name}`, so that and other \
                     tensors that do not fit are dropped; raise `debug_buffer_size` to keep them"
                );
            }
        }
        fits
    }

    /// Asks for room again, as another thread may have taken it while the tensor was read.
    pub(super) fn add_tensor(&mut self, name: &str, tensor: &HostTensor) -> Result<Option<Tensor>> {
        let fits = self.admit_tensor(name, tensor.dtype(), tensor.shape());
        fits.then(|| self.buffer.push(tensor)).transpose()
    }

    /// A run without events is left out, because the Inspector fails on it.
    pub(super) fn add_run(&mut self, name: String, events: Vec<Event>) {
        if events.is_empty() {
            return;
        }
        // The Inspector merges runs that look alike, and then asserts that their tensors are equal.
        let has_tensors = events.iter().any(|event| event.debug_event.is_some());
        let index = if has_tensors { self.runs.len() as i32 } else { UNSET };
        self.file_bytes += EVENT_BYTES + name.len();
        self.runs.push(run(name, index, events));
    }

    pub(super) fn snapshot(&self) -> (Root, DebugBuffer) {
        let mut run_data = self.runs.clone();
        if run_data.is_empty() {
            // The Inspector needs a run with an event.
            let placeholder = Event::scope(0, "nothing recorded".into(), 0, 0);
            run_data.push(run("empty".into(), UNSET, vec![placeholder]));
        }
        if let Some(last) = run_data.last_mut() {
            self.dropped.note_in(last.events.get_or_insert_default());
        }
        (Root { version: VERSION, run_data }, self.buffer.clone())
    }
}

fn run(name: String, bundled_input_index: i32, events: Vec<Event>) -> RunData {
    RunData { name, bundled_input_index, allocators: None, events: Some(events) }
}

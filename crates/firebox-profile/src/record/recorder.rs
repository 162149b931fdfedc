//! One open run on one thread.
//!
//! While a run is open, its [`Recorder`] is in a thread-local, where `scope`, `log_tensor` and
//! `SpanLayer` find it. It also observes the scopes that firebox's other crates mark. It collects
//! spans in the order of their starts, and asks the profiler's store for room before each. When the
//! run ends, it adds the implied forward passes and hands the events to the store.
//!
//! Waiting for the device or reading a tensor can itself open `tracing` spans. The recorder is muted
//! during those calls, so that it is never entered twice.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use firebox_core::internal::scope::{self, FORWARD, Observation, Observer};
use firebox_core::{Backend, Context, Error, Result, Tensor};

use super::shared::Shared;
use super::steps::{self, Span};
use crate::etdump::schema::{Bool, Event, Value, ValueType};

/// The scope of the profiler's own copying of tensors.
const COPY: &str = "copy tensor";

thread_local! {
    // Apart from the recorder, because a thread-local without a destructor is cheaper to read.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
    static CURRENT: RefCell<Option<Rc<Recorder>>> = const { RefCell::new(None) };
}

/// What a logged tensor is to its run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Intermediate,
    Output,
}

/// Who opened a scope, and so who may close it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opener {
    /// The rest of firebox, whose scopes always nest.
    Firebox,
    /// A user's scope, by its number in the run.
    User(u64),
    /// A `tracing` span, by its id.
    Span(u64),
}

struct Open {
    opener: Opener,
    /// Its index among the spans, unless it was dropped.
    span: Option<usize>,
    syncs: bool,
}

#[derive(Default)]
struct Progress {
    spans: Vec<Span>,
    open: Vec<Open>,
    /// When each was logged, its name and its value.
    tensors: Vec<(u64, String, Value)>,
    error: Option<Error>,
}

pub(super) struct Recorder {
    shared: Arc<Shared>,
    name: String,
    progress: RefCell<Progress>,
    last_time: Cell<u64>,
    user_scopes: Cell<u64>,
    /// Set after the end, and while the recorder calls code that may itself open scopes.
    is_muted: Cell<bool>,
}

impl Recorder {
    pub(super) fn start(shared: Arc<Shared>, name: &str) -> Active {
        let (progress, last_time, user_scopes, is_muted) = Default::default();
        let recorder =
            Rc::new(Self { shared, name: name.into(), progress, last_time, user_scopes, is_muted });
        IS_RECORDING.set(true);
        Active {
            previous: CURRENT.replace(Some(recorder.clone())),
            _observation: scope::observe(recorder.clone()),
            recorder,
        }
    }

    #[inline]
    pub(super) fn current() -> Option<Rc<Self>> {
        if IS_RECORDING.get() { CURRENT.try_with(|now| now.borrow().clone()).ok()? } else { None }
    }

    pub(super) fn open(&self, opener: Opener, name: &str, syncs: bool) {
        self.muted(|progress| {
            let is_kept = self.shared.store().admit_event(name.len());
            let span = is_kept.then(|| {
                let parent = progress.open.last().and_then(|open| open.span);
                let (name, start) = (name.into(), self.now(progress, syncs));
                progress.spans.push(Span { name, start, end: start, parent });
                progress.spans.len() - 1
            });
            progress.open.push(Open { opener, span, syncs });
        });
    }

    #[cold]
    pub(super) fn open_for_user(&self, name: &str) -> Opener {
        self.user_scopes.update(|count| count + 1);
        let opener = Opener::User(self.user_scopes.get());
        self.open(opener, name, true);
        opener
    }

    /// Ends the innermost scope of `opener`, if there is one.
    pub(super) fn close(&self, opener: Opener) {
        self.muted(|progress| {
            if let Some(index) = progress.open.iter().rposition(|open| open.opener == opener) {
                let open = progress.open.remove(index);
                self.stamp_end(progress, &open);
            }
        });
    }

    #[cold]
    pub(super) fn log<B: Backend>(&self, role: Role, backend: &B, name: &str, tensor: &B::Tensor) {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let is_kept = self.muted(|_| {
            let mut store = self.shared.store();
            store.admit_tensor(name, dtype, shape)
                && store.admit_event(name.len() + 16 * shape.len())
        });
        if is_kept != Some(true) {
            return;
        }
        self.enter(COPY);
        self.muted(|progress| {
            let stored =
                backend.read(tensor).and_then(|t| self.shared.store().add_tensor(name, &t));
            match stored.context(|| format!("cannot log the tensor `{name}`")) {
                Ok(None) => {}
                Ok(tensor) => {
                    let output = (role == Role::Output).then_some(Bool { bool_val: true });
                    let value =
                        Value { val: ValueType::Tensor, tensor, output, ..Value::default() };
                    let time = self.now(progress, false);
                    progress.tensors.push((time, name.into(), value));
                }
                Err(error) => drop(progress.error.get_or_insert(error)),
            }
        });
        self.exit();
    }

    /// Runs `work` unless the recorder is muted, and mutes it meanwhile.
    fn muted<O>(&self, work: impl FnOnce(&mut Progress) -> O) -> Option<O> {
        if self.is_muted.replace(true) {
            return None;
        }
        let output = work(&mut self.progress.borrow_mut());
        self.is_muted.set(false);
        Some(output)
    }

    fn stamp_end(&self, progress: &mut Progress, open: &Open) {
        if let Some(span) = open.span {
            progress.spans[span].end = self.now(progress, open.syncs);
        }
    }

    /// Never the same time twice, because a reader tells how scopes nest from their times alone.
    fn now(&self, progress: &mut Progress, syncs: bool) -> u64 {
        // A second panic, from a device that has just caused the first, would abort the process.
        if let Some(sync) = self.shared.sync.as_ref().filter(|_| syncs && !std::thread::panicking())
            && let Err(error) = sync()
        {
            progress.error.get_or_insert(error.context("the profiler cannot wait for the device"));
        }
        let elapsed = self.shared.origin.elapsed().as_nanos() as u64;
        self.last_time.update(|last| elapsed.max(last + 1));
        self.last_time.get()
    }

    fn finish(&self) -> Result<()> {
        self.is_muted.set(true);
        let mut progress = self.progress.take();
        while let Some(open) = progress.open.pop() {
            self.stamp_end(&mut progress, &open);
        }
        let Progress { mut spans, tensors, error, .. } = progress;
        let forward_passes = steps::implied_forward_passes(&spans);
        steps::rename_inner_loops(&mut spans);
        let mut store = self.shared.store();
        for pass in forward_passes {
            if store.admit_event(FORWARD.len()) {
                let (name, start, end) = (FORWARD.into(), pass.start, pass.end);
                spans.push(Span { name, start, end, parent: None });
            }
        }
        store.add_run(self.name.clone(), events(spans, tensors));
        error.map_or(Ok(()), Err)
    }
}

/// Numbered, and in the order of their ends, as ExecuTorch has them.
fn events(spans: Vec<Span>, tensors: Vec<(u64, String, Value)>) -> Vec<Event> {
    enum Kind {
        Scope { start: u64 },
        Tensor(Box<Value>),
    }
    let spans =
        spans.into_iter().map(|span| (span.end, span.name, Kind::Scope { start: span.start }));
    let tensors =
        tensors.into_iter().map(|(at, name, value)| (at, name, Kind::Tensor(value.into())));
    let mut all: Vec<_> = spans.chain(tensors).collect();
    all.sort_by_key(|&(end, ..)| end);
    let event = |(id, (end, name, kind))| match kind {
        Kind::Scope { start } => Event::scope(id, name, start, end),
        Kind::Tensor(value) => Event::value(id, name, *value),
    };
    (0..).zip(all).map(event).collect()
}

impl Observer for Recorder {
    fn enter(&self, name: &str) {
        self.open(Opener::Firebox, name, true);
    }

    fn exit(&self) {
        self.close(Opener::Firebox);
    }
}

/// Keeps a recorder current on its thread. Dropping it makes the previous one current again.
pub(super) struct Active {
    recorder: Rc<Recorder>,
    previous: Option<Rc<Recorder>>,
    _observation: Observation,
}

impl Active {
    pub(super) fn finish(self) -> Result<()> {
        self.recorder.finish()
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        // After `Active::finish` this finds nothing left to do.
        let _ = self.recorder.finish();
        IS_RECORDING.set(self.previous.is_some());
        let _ = CURRENT.try_with(|current| current.replace(self.previous.take()));
    }
}

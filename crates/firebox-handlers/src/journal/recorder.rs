//! Cuts the notes of the probe into the parts of a journal's entries.
//!
//! It comes first among the handlers of an event. So what it finds at `ITERATION_COMPLETED` is the
//! step's, and what it finds at any other event is of an update after the step.

use firebox_core::internal::probe::{self, Notes, Probe, Samples, read_figures};
use firebox_core::{Backend, Result};
use firebox_engine::{Cx, Start};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED, ITERATION_STARTED, SNAPSHOT_STARTED,
    TERMINATE, TERMINATE_EPOCH, Trigger,
};
use firebox_journal::entry::{Key, Part};

#[derive(Debug, Default)]
pub(crate) struct Recorder {
    /// The iteration whose step has yet to end, with its samples.
    step: Option<(u64, Option<Samples>)>,
    /// The last iteration whose step has ended.
    done: u64,
    /// The parts that are complete, but may still have figures on the device.
    closed: Vec<(Key, Option<Samples>, Notes)>,
    /// The thread's probe, put away during a pause.
    paused: Option<Probe>,
}

impl Recorder {
    pub(crate) fn trigger() -> Trigger {
        ITERATION_STARTED
            | ITERATION_COMPLETED
            | SNAPSHOT_STARTED
            | TERMINATE_EPOCH
            | EPOCH_COMPLETED
            | TERMINATE
            | COMPLETED
    }

    pub(crate) fn start(&mut self, iteration: u64, start: Start) {
        let paused = self.paused.take().filter(|_| start == Start::Continued);
        if paused.is_none() {
            *self = Self { done: iteration, ..Self::default() };
        }
        probe::replace(Some(Probe { learners: 0, ..paused.unwrap_or_default() }));
    }

    pub(crate) fn handle<B: Backend, U, T, O>(&mut self, cx: &Cx<'_, B, U, T, O>) {
        let is_start = cx.event() == Some(ITERATION_STARTED);
        if is_start || self.step.is_none() || cx.event() == Some(ITERATION_COMPLETED) {
            self.close();
        }
        if is_start {
            let samples = probe::with(|probe| {
                probe.notes.is_first_iteration = cx.iteration() == 1;
                probe.notes.takes_data = cx.backend().is_cpu();
                probe.samples.take()
            });
            self.step = Some((cx.iteration(), samples.flatten()));
        }
    }

    /// A run that is paused goes on where it stands, which may be just before a step.
    pub(crate) fn finish(&mut self, is_paused: bool) {
        if !is_paused || self.step.is_none() {
            self.close();
        }
        self.paused = probe::replace(None).filter(|_| is_paused);
    }

    pub(crate) fn close(&mut self) {
        let notes = probe::with(|probe| std::mem::take(&mut probe.notes)).unwrap_or_default();
        if let Some((iteration, samples)) = self.step.take() {
            self.closed.push((Key { iteration, after_step: false }, samples, notes));
            self.done = iteration;
        } else if !notes.is_empty() {
            self.closed.push((Key { iteration: self.done, after_step: true }, None, notes));
        }
    }

    /// The last iteration whose step has ended.
    pub(crate) fn done(&self) -> u64 {
        self.done
    }

    /// The samples of the step that is under way.
    pub(crate) fn samples(&self) -> Option<&Samples> {
        self.step.as_ref()?.1.as_ref()
    }

    /// How many parts wait to be taken.
    pub(crate) fn len(&self) -> usize {
        self.closed.len()
    }

    /// Whether [`take`](Self::take) would wait for a device.
    pub(crate) fn would_wait(&mut self) -> bool {
        self.closed.iter_mut().flat_map(|(.., notes)| notes.figures()).any(|it| !it.is_read())
    }

    pub(crate) fn take(&mut self) -> Result<Vec<(Key, Part)>> {
        let mut closed = std::mem::take(&mut self.closed);
        read_figures(closed.iter_mut().flat_map(|(.., notes)| notes.figures()))?;
        Ok(closed
            .into_iter()
            .map(|(key, samples, notes)| (key, Part::new(samples, notes)))
            .collect())
    }
}

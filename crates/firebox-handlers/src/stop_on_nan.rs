use std::fmt;

use firebox_core::{Backend, Error, Result, ensure};
use firebox_engine::internal::{all_gather, run_identity};
use firebox_engine::{Attachment, Cx, Stage, Start};
use firebox_events::{
    COMPLETED, Counter, EPOCH_COMPLETED, Event, INTERRUPT, ITERATION_COMPLETED, SNAPSHOT_STARTED,
    TERMINATE, Trigger,
};
use firebox_metrics::{Input, IntoInput};
use serde::{Deserialize, Serialize};

use crate::journal::command::to_find_nan;
use crate::{Select, VALIDATION_STARTED};

/// Each `Optimize` answers with a [`NonFinite`] if its learner holds one. Snapshots keep counts of
/// firings, so this is counted by the iteration.
pub(crate) const WEIGHTS_QUESTIONED: Event =
    Event::custom_counted_by("weights_questioned", Counter::Iteration);

const ITERATIONS_BETWEEN_READS: u64 = 50;

/// Ends the run with a [`NonFinite`] error at the first output that holds a NaN or an infinity.
///
/// On a device other than a CPU it reads once in 50 iterations. The run may go on until then, but
/// the error names the first bad iteration. It also reads before each snapshot and validation and
/// at the end of each epoch and of the run. There it checks the learners' parameters too, which an
/// update can spoil while the loss is still finite. So no checkpoint is taken of a spoilt run.
/// If the run has checkpoints, the error gives the command that finds the origin.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::{NonFinite, StopOnNan};
///
/// let mut engine = Engine::new(Host::new(), (), |_, x: &f64| Ok(x.ln()));
/// engine.attach(StopOnNan::new(|loss: &f64| *loss))?;
/// let error = engine.run([2.0, 1.0, 0.0, 3.0], Limit::epochs(1)).unwrap_err();
/// assert_eq!(error.find::<NonFinite>().unwrap().iteration(), 3);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct StopOnNan<B: Backend, O> {
    select: Select<B, O>,
    interval: Option<u64>,
    /// The iteration of each tensor in `unread`.
    iterations: Vec<u64>,
    /// Each counts the bad elements of a part of an output.
    unread: Vec<B::Tensor>,
    /// What this rank has yet to tell the others.
    found: Option<NonFinite>,
}

impl<B: Backend, O> StopOnNan<B, O> {
    /// Checks the tensor, or the tuple of tensors, that `select` takes from each output.
    pub fn new<I: IntoInput<B::Tensor, Via>, Via>(
        mut select: impl FnMut(&O) -> I + 'static,
    ) -> Self {
        Self {
            select: Box::new(move |output| Input::new(select(output))),
            interval: None,
            iterations: Vec::new(),
            unread: Vec::new(),
            found: None,
        }
    }

    /// Reads from the device once in `iterations` iterations.
    #[must_use]
    pub fn read_every(self, iterations: u64) -> Self {
        Self { interval: Some(iterations), ..self }
    }

    fn after_iteration<U, T>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let backend = cx.backend();
        if let Some(output) = cx.output().filter(|_| !cx.is_filler()) {
            let parts = (self.select)(output);
            for index in 0..parts.part_count() {
                self.unread.push(backend.count_non_finite(&parts.on_device(backend, index)?)?);
                self.iterations.push(cx.iteration());
            }
        }
        let usual = if backend.is_cpu() { 1 } else { ITERATIONS_BETWEEN_READS };
        if cx.iteration().is_multiple_of(self.interval.unwrap_or(usual)) {
            self.read(backend)?;
        }
        if cx.communicator().size() == 1 {
            return fail_if(self.found.take(), cx);
        }
        // This brings all ranks to `TERMINATE`, at no cost while all is well.
        if let Some(found) = &self.found {
            cx.terminate_because(found.to_string());
        }
        Ok(())
    }

    fn read(&mut self, backend: &B) -> Result<()> {
        if self.unread.is_empty() {
            return Ok(());
        }
        let iterations = std::mem::take(&mut self.iterations);
        let counts = backend.read_many(&std::mem::take(&mut self.unread))?;
        for (iteration, count) in iterations.into_iter().zip(counts) {
            if self.found.is_none() && count.to_scalar()? > 0.0 {
                self.found =
                    Some(NonFinite { iteration, parameter: None, rank: None, command: None });
            }
        }
        Ok(())
    }

    /// All ranks come here together, and get the same answer.
    fn check_everything<U, T>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.read(cx.backend())?;
        if self.found.is_none()
            && let Err(error) = cx.fire(WEIGHTS_QUESTIONED)
        {
            self.found = Some(error.find::<NonFinite>().cloned().ok_or(error)?);
        }
        let reports = all_gather(cx.communicator(), "non-finite values", &self.found.take())?;
        let names_rank = reports.len() > 1;
        let all = reports.into_iter().enumerate().filter_map(|(rank, found)| {
            Some(NonFinite { rank: names_rank.then_some(rank), ..found? })
        });
        // One rank's bad output spoils the parameters of all, so it is the one to name.
        let first = all.min_by_key(|found| (found.iteration, found.parameter.is_some()));
        fail_if(first, cx)
    }
}

fn fail_if<B, U, T, O>(found: Option<NonFinite>, cx: &Cx<'_, B, U, T, O>) -> Result<()> {
    let Some(found) = found else { return Ok(()) };
    let command = run_identity(cx).map(|run| to_find_nan(&run.folder));
    Err(Error::new(NonFinite { command, ..found }))
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for StopOnNan<B, O> {
    fn name(&self) -> String {
        "stop on nan".into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED
            | VALIDATION_STARTED
            | SNAPSHOT_STARTED
            | EPOCH_COMPLETED
            | INTERRUPT
            | TERMINATE
            | COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Update
    }

    fn bind(&mut self, _: &B) -> Result<()> {
        ensure!(self.interval != Some(0), "reads must be 1 iteration or more apart, not 0");
        Ok(())
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        (self.iterations, self.unread, self.found) = (Vec::new(), Vec::new(), None);
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        if cx.event() == Some(ITERATION_COMPLETED) {
            self.after_iteration(cx)
        } else {
            self.check_everything(cx)
        }
    }
}

impl<B: Backend, O> fmt::Debug for StopOnNan<B, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StopOnNan").field("read_every", &self.interval).finish_non_exhaustive()
    }
}

/// What [`StopOnNan`] has found. [`Error::find`] gets it from the run's error, on every rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NonFinite {
    iteration: u64,
    parameter: Option<String>,
    rank: Option<usize>,
    #[serde(default)]
    command: Option<String>,
}

impl NonFinite {
    pub(crate) fn in_parameter(path: String, iteration: u64) -> Self {
        Self { iteration, parameter: Some(path), rank: None, command: None }
    }

    /// The first iteration with a bad output, or else the one after which a bad parameter was found.
    pub fn iteration(&self) -> u64 {
        self.iteration
    }

    /// The path of the bad parameter, if all outputs were finite.
    pub fn parameter(&self) -> Option<&str> {
        self.parameter.as_deref()
    }
}

impl fmt::Display for NonFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let iteration = self.iteration;
        f.write_str("there is a NaN or an infinity in ")?;
        match &self.parameter {
            Some(path) => write!(f, "`{path}` or its gradient after iteration {iteration}")?,
            None => write!(f, "the output of iteration {iteration}")?,
        }
        self.rank.map_or(Ok(()), |rank| write!(f, " on rank {rank}"))?;
        self.command
            .iter()
            .try_for_each(|command| write!(f, "; to find its origin, run: {command}"))
    }
}

impl std::error::Error for NonFinite {}

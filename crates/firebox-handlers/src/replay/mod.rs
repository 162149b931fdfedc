//! The part of `firebox replay` that runs in the user's program.
//!
//! In such a process each `Checkpoint` reads its folder without the lock, saves nothing, and brings a
//! [`Replay`]. That records the iterations as a journal does, and traces the one that was asked for.
//! It is first among the handlers of each event. So it can end the process when that iteration is
//! over, before the program's own handlers write their results.

mod sink;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use firebox_core::internal::probe::{self, Trace};
use firebox_core::{Backend, Error, Result};
use firebox_dump::internal::{attach, replay_dumper};
use firebox_dump::{DumpConfig, Dumper};
use firebox_engine::internal::{all_gather, run_identity, trains_nothing};
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::{
    COMPLETED, Counter, EPOCH_COMPLETED, EPOCH_STARTED, ERROR, Event, ITERATION_COMPLETED,
    ITERATION_STARTED, TERMINATE, TERMINATE_EPOCH, Trigger,
};
use firebox_journal::entry::{Key, Part};
use firebox_journal::replay::{Ending, Report, Request};

use self::sink::Sink;
use crate::NonFinite;
use crate::journal::recorder::Recorder;

const NAME: &str = "replay";

/// Each `Optimize` makes the update that it would make at the end of the epoch or the run.
pub(crate) const UPDATE_WANTED: Event =
    Event::custom_counted_by("update_wanted", Counter::Iteration);
/// Each `Optimize` shows the gradients that still wait for an update.
pub(crate) const GRADIENTS_WANTED: Event =
    Event::custom_counted_by("gradients_wanted", Counter::Iteration);

/// How long a rank that has failed waits for the others to write their reports.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Replay {
    request: Request,
    /// False in a finished run that the program passes on its way to the requested one.
    is_active: bool,
    recorder: Recorder,
    parts: Vec<(Key, Part)>,
    first_failure: Option<u64>,
    /// Set when the requested iteration starts.
    traced: Option<Traced>,
}

#[derive(Debug, Default)]
struct Traced {
    sink: Rc<RefCell<Sink>>,
    samples: Option<Vec<String>>,
    epoch: u64,
    iteration_in_epoch: u64,
}

impl Replay {
    pub(crate) fn new(request: Request) -> Self {
        let (recorder, parts, first_failure, traced) = Default::default();
        Self { request, is_active: false, recorder, parts, first_failure, traced }
    }

    fn begin_trace<B, U, T, O>(&mut self, cx: &Cx<'_, B, U, T, O>) -> Result<()> {
        let config = self.request.dump.as_ref().map(|dir| DumpConfig::in_dir(dir).overwrite(true));
        let dumper = config.map_or(Ok(Dumper::disabled()), replay_dumper)?;
        attach(&dumper, cx.communicator().rank(), cx.communicator().size(), None);
        dumper.set_step(cx.iteration() - 1);
        dumper.prepare()?;

        let samples = cx.batch_size().unwrap_or(0);
        let sink = Rc::new(RefCell::new(Sink { dumper, samples, ..Sink::default() }));
        self.traced = Some(Traced {
            sink: sink.clone(),
            samples: self.recorder.samples().map(|samples| samples.places.clone()),
            epoch: cx.epoch(),
            iteration_in_epoch: cx.state().iteration_in_epoch(),
        });
        let trace = Trace::new(self.request.watches_layers, move |it| sink.borrow_mut().take(it));
        probe::with(|probe| probe.trace = Some(trace));
        Ok(())
    }

    fn take_parts(&mut self) -> Result<()> {
        let new = self.recorder.take()?;
        let failure = new.iter().find(|(_, part)| part.has_failed()).map(|(key, _)| key.iteration);
        self.first_failure = self.first_failure.or(failure.filter(|_| self.request.seeks_nan));
        self.parts.extend(new);
        Ok(())
    }

    /// Says how the replay ends, if it is over. All ranks come to the same answer.
    fn follow<B: Backend, U, T, O>(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
    ) -> Result<Option<Ending>> {
        let Some(event) = cx.event() else { return Ok(None) };
        let is_end_of_group =
            [TERMINATE_EPOCH, EPOCH_COMPLETED, TERMINATE, COMPLETED].contains(&event);
        let is_between_steps =
            event != ITERATION_COMPLETED && self.request.iteration == Some(self.recorder.done());
        if self.traced.is_some() && (is_between_steps || event == ERROR) {
            cx.fire(if is_end_of_group { UPDATE_WANTED } else { GRADIENTS_WANTED })?;
            return Ok(Some(Ending::Reached));
        }
        // A program may recover from an error on its way to the iteration.
        if event == ERROR {
            return Ok(None);
        }
        self.recorder.handle(cx);
        self.take_parts()?;
        if event == ITERATION_STARTED && Some(cx.iteration()) == self.request.iteration {
            self.begin_trace(cx)?;
        }
        if self.request.seeks_nan && event == ITERATION_COMPLETED {
            let failures = all_gather(cx.communicator(), "non-finite values", &self.first_failure)?;
            let first = failures.into_iter().flatten().min();
            return Ok(first.filter(|_| first != self.request.iteration).map(Ending::NonFiniteAt));
        }
        Ok((event == COMPLETED).then(|| self.early_ending(None)))
    }

    fn early_ending(&self, error: Option<&Error>) -> Ending {
        // A learner that skips fails in the end with an error of its own.
        let unskipped = self.parts.last().filter(|(_, part)| {
            error.is_some() && Part { may_skip: false, ..part.clone() }.has_failed()
        });
        let found = error.and_then(Error::find).map(NonFinite::iteration);
        let failure = self.first_failure.or(found).or(unskipped.map(|(key, _)| key.iteration));
        match failure.filter(|_| self.request.seeks_nan) {
            Some(iteration) => Ending::NonFiniteAt(iteration),
            None => Ending::EndedAfter(self.recorder.done()),
        }
    }

    /// Reports, and ends the process. It returns only if the report cannot be written.
    fn end<B: Backend, U, T, O>(
        &mut self,
        cx: &Cx<'_, B, U, T, O>,
        ending: Result<Ending>,
        error: Option<&Error>,
    ) -> Result<()> {
        self.recorder.close();
        let Traced { sink, samples, epoch, iteration_in_epoch } =
            self.traced.take().unwrap_or_default();
        let Sink { observations, dumps, failure, .. } = sink.take();
        let ending = failure.map_or(ending, Err).and_then(|it| self.take_parts().map(|()| it));
        let (ranks, are_in_step) = (cx.communicator(), error.is_none() && ending.is_ok());
        let report = Report {
            ranks: ranks.size(),
            backend: cx.backend().name(),
            checkpoint: cx.state().restored_from(),
            ending: ending.unwrap_or_else(|failure| Ending::Failed(failure.to_string())),
            parts: std::mem::take(&mut self.parts),
            samples,
            epoch,
            iteration_in_epoch,
            observations,
            dumps,
            error: error.map(Error::to_string),
        };
        report.write(&self.request.reports, ranks.rank())?;

        // Ranks on threads end with the first that exits, and a launcher may end the others.
        if !(are_in_step && ranks.barrier("the end of the replay").is_ok()) {
            let (since, folder) = (Instant::now(), &self.request.reports);
            let are_all_there = || (0..ranks.size()).all(|rank| Report::exists(folder, rank));
            while !are_all_there() && since.elapsed() < PATIENCE {
                std::thread::sleep(PATIENCE / 500);
                if since.elapsed() > PATIENCE / 10 {
                    // They may be waiting for this rank in a collective.
                    ranks.fail("another rank's replay has ended");
                }
            }
        }
        std::process::exit(0)
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for Replay {
    fn name(&self) -> String {
        NAME.into()
    }

    fn trigger(&self) -> Trigger {
        Recorder::trigger() | EPOCH_STARTED | ERROR
    }

    fn stage(&self) -> Stage {
        Stage::Observe
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        let Some(folder) = run_identity(cx).map(|run| &run.folder) else { return Ok(()) };
        self.is_active = *folder == self.request.run;
        if self.is_active {
            self.recorder.start(cx.iteration(), start);
        }
        match (self.is_active, trains_nothing(cx)) {
            (true, true) => self.end(cx, Ok(Ending::EndedAfter(cx.iteration())), None),
            (false, false) => {
                let (own, wanted) = (folder.display(), self.request.run.display());
                let why = format!("the command keeps its checkpoints in {own}, not in {wanted}");
                self.end(cx, Ok(Ending::Failed(why)), None)
            }
            _ => Ok(()),
        }
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        match self.is_active.then(|| self.follow(cx)).and_then(Result::transpose) {
            Some(ending) => self.end(cx, ending, cx.error()),
            None => Ok(()),
        }
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        let is_paused = matches!(outcome, Ok(Outcome::Interrupted));
        self.recorder.finish(is_paused);
        let is_over = self.traced.is_some() && self.request.iteration == Some(self.recorder.done());
        if !self.is_active || is_paused && !is_over {
            return Ok(());
        }
        let ending = self.take_parts().map(|()| match self.traced {
            Some(_) => Ending::Reached,
            None => self.early_ending(outcome.err()),
        });
        self.end(cx, ending, outcome.err())
    }
}

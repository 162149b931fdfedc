//! Writes the journal of a run.
//!
//! On each rank a `Recorder` collects what the probe notes of each iteration. A single rank writes
//! that as soon as it can without waiting for the device. Several ranks send theirs to rank 0 every few
//! iterations and at each other event, so a checkpoint never lies ahead of the journal.

pub(crate) mod command;
pub(crate) mod recorder;

use std::path::{Path, PathBuf};

use firebox_core::internal::probe::is_replay;
use firebox_core::{Backend, Error, Result, bail, warning};
use firebox_engine::internal::{
    all_gather, describe_data, hyperparams, run_identity, trains_nothing,
};
use firebox_engine::{Attachment, Cx, Metrics, Outcome, Stage, Start};
use firebox_events::{ITERATION_COMPLETED, ITERATION_STARTED, STARTED, Trigger};
use firebox_journal::entry::{Key, Part, join};
use firebox_journal::file::Writer;
use firebox_journal::setup::Setup;

use self::recorder::Recorder;

/// How often the ranks send their parts to rank 0.
const ITERATIONS_BETWEEN_GATHERS: u64 = 16;
/// So many parts may wait on a GPU for something else to read it. Then the journal reads it.
const MOST_UNREAD: usize = 1024;

/// Records each iteration's samples and loss, and digests of its gradients and weights.
///
/// `firebox bisect` finds in two journals where their runs part, and `firebox replay` checks itself
/// against one. It is the file `journal.jsonl` beside the checkpoints, so the engine needs a
/// [`Checkpoint`](crate::Checkpoint). A resume takes it back to its checkpoint. It records every
/// learner that the step uses, and reads from a GPU only when something else does.
///
/// A journal that is damaged or cannot be written is a warning, and never ends the run.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::{Checkpoint, Journal, trainer};
/// use firebox_learner::Learner;
///
/// # let temporary = tempfile::tempdir()?;
/// # let folder = temporary.path();
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     Ok(cx.user.optimize(cx.user.module().loss(&[*point]))?)
/// })?;
/// trainer.attach(Checkpoint::in_dir(folder))?;
/// trainer.attach(Journal::new())?;
/// trainer.run([(0.0, 1.0), (1.0, 3.0)], Limit::epochs(2))?;
/// assert_eq!(std::fs::read_to_string(folder.join("journal.jsonl"))?.lines().count(), 4);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Journal {
    recorder: Recorder,
    /// `None` unless a run is being recorded.
    run: Option<Run>,
}

#[derive(Debug)]
struct Run {
    backend: String,
    is_alone: bool,
    /// The folder, on rank 0. It is opened at the first event, when `Checkpoint` is sure to have locked it.
    unopened: Option<PathBuf>,
    writer: Option<Writer>,
}

impl Journal {
    /// A journal in the folder of the engine's checkpoints.
    pub fn new() -> Self {
        Self::default()
    }

    /// All ranks come here together.
    fn gather<B, U, T, O>(&mut self, cx: &Cx<'_, B, U, T, O>) -> Result<()> {
        let own = self.recorder.take()?;
        let all = match cx.communicator().size() {
            1 => vec![own],
            _ => all_gather(cx.communicator(), "journal", &own)?,
        };
        self.write(all);
        Ok(())
    }

    fn write(&mut self, of_ranks: Vec<Vec<(Key, Part)>>) {
        let Some(Run { backend, writer: slot @ Some(_), .. }) = &mut self.run else { return };
        let entries = join(backend, of_ranks);
        *slot = slot.take().and_then(|mut writer| {
            unless_failed(
                entries.iter().try_for_each(|entry| writer.append(entry)).map(|()| writer),
            )
        });
    }
}

fn open<B: Backend, U, T, O>(
    folder: &Path,
    done: u64,
    cx: &mut Cx<'_, B, U, T, O>,
) -> Result<Writer> {
    let setup = Setup {
        after_iteration: done,
        firebox: env!("CARGO_PKG_VERSION").into(),
        backend: cx.backend().name(),
        ranks: cx.communicator().size(),
        seed: cx.state().seed(),
        data: describe_data(cx.state()).into(),
        hyperparams: hyperparams(cx).clone(),
        command: command::words(),
        directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into(),
    };
    let writer = Writer::open(folder, done)?;
    setup.record(folder).map(|()| writer)
}

fn unless_failed(writer: Result<Writer>) -> Option<Writer> {
    writer.inspect_err(|error| warning!("{error}; the run goes on without its journal")).ok()
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for Journal {
    fn name(&self) -> String {
        "journal".into()
    }

    fn trigger(&self) -> Trigger {
        Recorder::trigger() | STARTED
    }

    fn stage(&self) -> Stage {
        Stage::Observe
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        self.run = None;
        let Some(identity) = run_identity(cx) else {
            bail!("a journal lies beside the checkpoints, so the engine needs a `Checkpoint`");
        };
        // A replay keeps its own record.
        if !trains_nothing(cx) && !is_replay() {
            let (rank, ranks) = (cx.communicator().rank(), cx.communicator().size());
            let (backend, unopened) =
                (cx.backend().name(), (rank == 0).then(|| identity.folder.clone()));
            self.run = Some(Run { backend, is_alone: ranks == 1, unopened, writer: None });
            self.recorder.start(cx.iteration(), start);
        }
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let Some(run) = &mut self.run else { return Ok(()) };
        if let Some(folder) = run.unopened.take() {
            run.writer = unless_failed(open(&folder, self.recorder.done(), cx));
        }
        self.recorder.handle(cx);
        let is_due = match cx.event() {
            Some(event) if event == ITERATION_STARTED => false,
            // The engine settles before a snapshot, which takes what is left.
            _ if run.is_alone => self.recorder.len() >= MOST_UNREAD || !self.recorder.would_wait(),
            Some(event) if event != ITERATION_COMPLETED => true,
            _ => cx.iteration().is_multiple_of(ITERATIONS_BETWEEN_GATHERS),
        };
        if is_due { self.gather(cx) } else { Ok(()) }
    }

    fn settle(&mut self, _: &mut Metrics) -> Result<()> {
        if self.run.as_ref().is_some_and(|run| run.is_alone) {
            let own = self.recorder.take()?;
            self.write(vec![own]);
        }
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        let Some(run) = &self.run else { return Ok(()) };
        self.recorder.finish(matches!(outcome, Ok(Outcome::Interrupted)));
        // After an error the other ranks may be anywhere.
        let gathered = if run.is_alone || outcome.is_ok() { self.gather(cx) } else { Ok(()) };
        self.run = None;
        gathered
    }
}

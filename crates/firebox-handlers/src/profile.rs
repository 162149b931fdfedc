//! Records chosen steps of a run with a profiler.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use firebox_core::internal::owner::Checkpoints;
use firebox_core::internal::probe::is_replay;
use firebox_core::{Backend, Context, Error, Result, ensure, notice, warning};
use firebox_engine::internal::{run_identity, trains_nothing};
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::{GET_BATCH_STARTED, ITERATION_COMPLETED, ITERATION_STARTED, Trigger};
use firebox_profile::{Options, Profiler, Recording, log_tensor};

type LogOutput<B, O> = Box<dyn FnMut(&B, &O)>;

/// Lets some steps pass, records the next ones, and writes them as an ETDump.
///
/// Each step is one run of the profile. It lasts from the wait for its batch to the wait for the
/// next, and has a scope for the data, the step and its parts, each handler and each checkpoint.
///
/// `profile.etdp` and `profile.bin` are written after the last recorded step, or when the run
/// ends, pauses or fails before that. If they cannot be written, the training goes on and `run`
/// returns the error at its end. Rank 1 writes `profile.rank1.etdp` and `profile.rank1.bin`.
/// A finished run that is started again writes nothing.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Profile;
/// use firebox_profile::EtDump;
///
/// # let folder = tempfile::tempdir()?;
/// # let dir = folder.path();
/// let mut engine = Engine::new(Host::new(), (), |_, x: &f32| Ok(x * x));
/// engine.attach(Profile::in_dir(dir).skip(1).record(2).tensor("square", |y: &f32| *y))?;
/// engine.run([1.0, 2.0, 3.0, 4.0], Limit::epochs(1))?;
///
/// let profile = EtDump::open(dir.join("profile.etdp"), None)?;
/// assert_eq!(Vec::from_iter(profile.runs().map(|run| run.name())), ["step 2", "step 3"]);
/// assert_eq!(profile.tensors()?[1].tensor.to_scalar()?, 9.0);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Profile<B, O> {
    dir: PathBuf,
    skip: u64,
    record: u64,
    options: Options,
    tensors: Vec<LogOutput<B, O>>,
    session: Option<Session>,
}

impl<B: Backend, O> Profile<B, O> {
    /// Skips 5 steps, records 20, and writes the files into `dir`.
    pub fn in_dir(dir: impl AsRef<Path>) -> Self {
        let (dir, options) = (dir.as_ref().into(), Options::new());
        Self { dir, skip: 5, record: 20, options, tensors: Vec::new(), session: None }
    }

    /// How many steps to let pass first. A run that resumes from a checkpoint counts from there,
    /// because it has to warm up again.
    #[must_use]
    pub fn skip(self, steps: u64) -> Self {
        Self { skip: steps, ..self }
    }

    /// How many steps to record: 1 or more.
    #[must_use]
    pub fn record(self, steps: u64) -> Self {
        Self { record: steps, ..self }
    }

    /// Whether to profile at all, and how much to keep.
    #[must_use]
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Logs the tensor that `pick` takes from the output of each recorded step.
    #[must_use]
    pub fn tensor<X: Into<B::Tensor>>(
        mut self,
        name: impl Into<String>,
        mut pick: impl FnMut(&O) -> X + 'static,
    ) -> Self {
        let name = name.into();
        let log = move |backend: &B, output: &O| log_tensor(backend, &name, pick(output));
        self.tensors.push(Box::new(log));
        self
    }

    /// Ends the run of the step before, and begins that of `step` if it is one of the chosen.
    fn reach(&mut self, step: u64) -> Result<()> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let is_new = session.step.replace(step) != Some(step);
        if is_new {
            session.steps += 1;
            session.end_step()?;
        }
        let past_skipped = session.steps.saturating_sub(self.skip);
        if (1..=self.record).contains(&past_skipped) {
            session.begin_step(step);
        } else if is_new && past_skipped.checked_sub(self.record) == Some(1) {
            match session.save() {
                Ok(()) => session.profiler = None,
                Err(error) => warning!("{error}; trying again when the run ends"),
            }
        }
        Ok(())
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for Profile<B, O> {
    fn name(&self) -> String {
        "profile".into()
    }

    fn trigger(&self) -> Trigger {
        if self.options.is_enabled() {
            // A run without data has no fetch to begin its steps.
            GET_BATCH_STARTED | ITERATION_STARTED | ITERATION_COMPLETED
        } else {
            Trigger::never()
        }
    }

    fn stage(&self) -> Stage {
        Stage::Observe
    }

    fn bind(&mut self, _: &B) -> Result<()> {
        ensure!(self.record > 0, "a profile must record 1 step or more, not 0");
        Ok(())
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        if trains_nothing(cx) || is_replay() {
            self.session = None;
            return Ok(());
        }
        let goes_on = start == Start::Continued && self.session.is_some();
        if !self.options.is_enabled() || goes_on {
            return Ok(());
        }
        fs::create_dir_all(&self.dir).context(|| format!("cannot make {}", self.dir.display()))?;
        let file = match cx.communicator().rank() {
            0 => "profile.etdp".into(),
            rank => format!("profile.rank{rank}.etdp"),
        };
        let checkpoints = run_identity(cx).map(Checkpoints::of);
        let profiler = Profiler::new(cx.backend(), self.options);
        self.session = Some(Session::new(profiler, self.dir.join(file), checkpoints));
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.reach(cx.iteration() + u64::from(cx.event() == Some(GET_BATCH_STARTED)))?;
        if self.session.as_ref().is_some_and(|session| session.recording.is_some())
            && cx.event() == Some(ITERATION_COMPLETED)
            && let Some(output) = cx.output()
        {
            self.tensors.iter_mut().for_each(|log| log(cx.backend(), output));
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        let Some(session) = &mut self.session else { return Ok(()) };
        if (1..=self.skip).contains(&session.steps) {
            warning!(
                "nothing is profiled: the run stopped after {} of the {} steps to skip",
                session.steps,
                self.skip
            );
        }
        // A user who looks for the files should find them, but never in place of a real profile.
        session.is_unsaved |= !session.path.exists();
        let ended = session.end_step();
        session.save().and(ended)
    }
}

impl<B, O> fmt::Debug for Profile<B, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dir, skip, record, .. } = self;
        let mut fields = f.debug_struct("Profile");
        fields.field("dir", dir).field("skip", skip).field("record", record).finish_non_exhaustive()
    }
}

/// The profile of one run, across its pauses.
struct Session {
    /// `None` once the profile is complete and written, which frees its memory.
    profiler: Option<Profiler>,
    path: PathBuf,
    checkpoints: Option<Checkpoints>,
    /// The number of the latest step, and how many steps have begun.
    step: Option<u64>,
    steps: u64,
    recording: Option<Recording>,
    is_unsaved: bool,
}

impl Session {
    fn new(profiler: Profiler, path: PathBuf, checkpoints: Option<Checkpoints>) -> Self {
        let profiler = Some(profiler);
        Self {
            profiler,
            path,
            checkpoints,
            step: None,
            steps: 0,
            recording: None,
            is_unsaved: false,
        }
    }

    fn begin_step(&mut self, step: u64) {
        if let (Some(profiler), None) = (&self.profiler, &self.recording) {
            self.recording = Some(profiler.record(&format!("step {step}")));
            self.is_unsaved = true;
        }
    }

    fn end_step(&mut self) -> Result<()> {
        self.recording.take().map_or(Ok(()), Recording::finish)
    }

    fn save(&mut self) -> Result<()> {
        if let Some(profiler) = self.profiler.as_ref().filter(|_| self.is_unsaved) {
            let is_in_place = self.checkpoints.iter().try_for_each(Checkpoints::check);
            is_in_place.context(|| format!("cannot write {}", self.path.display()))?;
            profiler.write(&self.path, self.path.with_extension("bin"))?;
            self.is_unsaved = false;
            notice!("the profile is in {}", self.path.display());
        }
        Ok(())
    }
}

impl Drop for Session {
    /// Burn reports most mistakes by a panic, after which the engine finishes no attachment.
    fn drop(&mut self) {
        if self.recording.is_some()
            && let Err(error) = self.end_step().and(self.save())
        {
            warning!("{error}");
        }
    }
}

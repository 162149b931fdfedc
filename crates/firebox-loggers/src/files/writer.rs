//! Decides where one run's records go in a log that other runs can reach.
//!
//! A writer has an id, which its checkpoints hand on. Before each write it locks the folder, makes
//! sure that folder and log are still the ones that it knows, and notes a new stretch in the
//! [`Ledger`] if another writer has been there.

mod resume;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use firebox_core::internal::run::unique_id;
use firebox_core::{Context, Result, bail, ensure, notice, warning};
use serde::{Deserialize, Serialize};

use super::folder::{Claim, RunFolder};
use super::format::{Fingerprint, Format};
use super::ledger::{Ledger, Stretch};
use super::{disk, folder_id};
use crate::run_context::RunContext;

#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent, bound = "F: Format")]
pub(super) struct Writer<F> {
    pub(super) folder: RunFolder,
    #[serde(skip)]
    pub(super) run: RunContext,
    #[serde(skip)]
    mark: Mark<F>,
    #[serde(skip)]
    session: Session<F>,
}

/// What a checkpoint keeps: who is writing, and where its last durable record ends.
#[derive(Debug)]
struct Mark<F> {
    writer: String,
    /// The folder that `stretch` and `position` are about, once there is one.
    claim: Option<Claim>,
    stretch: String,
    position: F,
    /// In a fork that has not written yet: whose stretch and position these are.
    original: Option<String>,
    /// As loaded: the records before `position` that the run had yet to log again.
    written: Written,
}

/// How often each record is in the log.
type Written = BTreeMap<Fingerprint, usize>;

/// What has been found out since the writer was made or loaded.
#[derive(Debug, Default)]
struct Session<F> {
    phase: Phase,
    place: Option<Place>,
    ledger: Option<Ledger<F>>,
    /// All of this run's records that are in the log and have yet to be logged again.
    written: Written,
    /// The loaded mark was another run's.
    is_fork: bool,
    /// This writer's id before it was loaded, if it was open then. Loading undoes what it wrote.
    former: Option<String>,
    /// The log lacks its beginning, and with that the hyper-parameters.
    has_lost_start: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    /// It has no place in a log, and will begin at the end of one.
    #[default]
    Unplaced,
    /// It has a mark, and has not looked at the log.
    Loaded,
    /// The log goes on after the mark, and must not be rewound.
    Behind,
    /// The run is over, and its log is gone or another's. Records are thrown away.
    Detached,
    /// The log ended at the mark after the last turn. If `is_torn`, a failed write may have left more.
    AtEnd { is_torn: bool },
}

/// The folder in use. Its path is absolute, as the process may change its directory.
#[derive(Clone, Debug)]
struct Place {
    claim: Claim,
    dir: PathBuf,
}

/// A folder that is locked for one write.
pub(super) struct Turn<'a> {
    pub(super) dir: &'a Path,
    pub(super) owns_hyperparams: bool,
    pub(super) has_lost_start: bool,
}

impl<F: Format> Default for Mark<F> {
    fn default() -> Self {
        let (claim, stretch, position, original, written) = Default::default();
        Self { writer: unique_id(), claim, stretch, position, original, written }
    }
}

impl<F: Format> Writer<F> {
    pub(super) fn new(folder: RunFolder) -> Self {
        let (run, mark, session) = Default::default();
        Self { folder, run, mark, session }
    }

    /// Takes the writer's place in the log, unless the files are to stay as they are for now. A
    /// loaded writer must have resumed.
    pub(super) fn open(&mut self) -> Result<()> {
        if self.is_behind() || self.run.is_over {
            return Ok(());
        }
        let place = self.checked_place(true)?;
        disk::locked(&place.dir, || self.take_turn(&place)).context(|| opening(&place.dir))
    }

    /// Whether `open` has yet to succeed.
    pub(super) fn is_unopened(&self) -> bool {
        matches!(self.session.phase, Phase::Unplaced | Phase::Loaded)
    }

    /// Whether a write would add to a log that has been left alone so far.
    pub(super) fn is_behind(&self) -> bool {
        self.session.phase == Phase::Behind
    }

    pub(super) fn is_detached(&self) -> bool {
        self.session.phase == Phase::Detached
    }

    /// Ends a call of `run`. What is logged after that is wanted, even if the run was over.
    pub(super) fn close(&mut self) {
        self.run.is_over = false;
        if self.is_detached() {
            self.session.phase = Phase::Unplaced;
        }
    }

    /// Whether a record is in the log already. Each one there stands for one that is logged again.
    pub(super) fn take_written(&mut self, record: impl FnOnce() -> Option<Fingerprint>) -> bool {
        let written = &mut self.session.written;
        let Some(fingerprint) = (!written.is_empty()).then(record).flatten() else { return false };
        let Some(count) = written.remove(&fingerprint) else { return false };
        written.extend((count > 1).then_some((fingerprint, count - 1)));
        true
    }

    /// Lets `write` add to the end of the log. The mark moves only if that succeeds.
    pub(super) fn append(
        &mut self,
        write: impl FnOnce(&mut F, &Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        let place = self.checked_place(false)?;
        disk::locked(&place.dir, || {
            self.take_turn(&place)?;
            let mut position = self.mark.position.clone();
            self.session.phase = Phase::AtEnd { is_torn: true };
            write(&mut position, &self.turn(&place))?;
            (self.mark.position, self.session.has_lost_start) = (position, false);
            self.session.phase = Phase::AtEnd { is_torn: false };
            Ok(())
        })
    }

    /// Lets `write` change a file beside the log.
    pub(super) fn write_beside(
        &mut self,
        write: impl FnOnce(&Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        let place = self.checked_place(false)?;
        disk::locked(&place.dir, || {
            self.session.ledger = Some(Ledger::read(&place.dir, &place.claim.id)?);
            write(&self.turn(&place))
        })
    }

    /// The folder to write in. If it was removed, it is made again or replaced by the next version,
    /// unless another run could then be overwritten.
    fn checked_place(&mut self, is_opening: bool) -> Result<Place> {
        let Some(place) = self.session.place.clone() else {
            self.run.check()?;
            let place = self.place(self.folder.claim()?)?;
            return Ok(self.session.place.insert(place).clone());
        };
        let (dir, id) = (&place.dir, &place.claim.id);
        let mut found = folder_id::read(dir)?;
        if found.is_none() {
            self.run.check()?;
            // A program that is started again takes a fixed folder, unless checkpoints keep it out.
            let is_safe = !self.folder.is_fixed() || self.run.checkpoints.is_some();
            ensure!(is_safe || is_opening || dir.is_dir(), "{} was removed", dir.display());
            // With the same id, the other loggers of this run know it again.
            found = Some(folder_id::create(dir, id)?);
        }
        if found.as_ref() == Some(id) {
            return Ok(place);
        }
        if self.folder.is_fixed() {
            bail!("{} was removed, and another run has taken its place", dir.display());
        }
        self.folder.give_up(&place.claim);
        self.session = Session { has_lost_start: true, ..Session::default() };
        self.checked_place(is_opening)
    }

    /// Brings the mark to the end of the log, in a stretch of this writer's.
    fn take_turn(&mut self, place: &Place) -> Result<()> {
        let dir = &*place.dir;
        let mut ledger = match self.session.ledger.take() {
            Some(ledger) if ledger.is_current()? => ledger,
            _ => Ledger::read(dir, &place.claim.id)?,
        };
        let (end, has_shrunk) = self.find_end(dir, &ledger)?;
        let address = self.run.checkpoints.as_ref().map(|run| run.address(dir));
        if has_shrunk || ledger.last().writer != self.mark.writer {
            self.run.check()?;
            let begins_run = self.mark.claim.is_none() && !self.run.is_over;
            let is_vacant = F::HYPERPARAMS.is_none_or(|file| !dir.join(file.name).exists());
            ledger.push(Stretch {
                id: unique_id(),
                writer: self.mark.writer.clone(),
                start: end.clone(),
                takes_hyperparams: begins_run || is_vacant,
                address,
            })?;
        } else if let Some(address) = address {
            ledger.set_address(address)?;
        }

        let (kind, is_new_place) = (F::KIND, self.session.phase == Phase::Unplaced);
        if has_shrunk {
            let dir = dir.display();
            warning!(
                "the {kind} log in {dir} was deleted or cut short; going on without those rows"
            );
            self.session.has_lost_start = true;
            self.session.written.clear();
        } else if is_new_place && self.session.is_fork {
            notice!("this run is a copy of another, so its {kind} log begins in {}", dir.display());
        } else if is_new_place && self.session.has_lost_start {
            warn_of_missing::<F>(dir);
        }
        (self.mark.claim, self.mark.original) = (Some(place.claim.clone()), None);
        (self.mark.stretch, self.mark.position) = (ledger.last().id.clone(), end);
        (self.session.phase, self.session.ledger) = (Phase::AtEnd { is_torn: false }, Some(ledger));
        Ok(())
    }

    /// Where the log ends, and whether it has lost records since this writer's last turn.
    fn find_end(&self, dir: &Path, ledger: &Ledger<F>) -> Result<(F, bool)> {
        let Phase::AtEnd { is_torn } = self.session.phase else {
            return Ok((F::default().catch_up(dir)?, false));
        };
        let position = &self.mark.position;
        let others = ledger.since(&self.mark.stretch).get(1..).unwrap_or_default();
        ensure!(
            others.iter().all(|other| other.start.extent() >= position.extent()),
            "the log in {} was deleted, and another run has begun it anew",
            dir.display()
        );
        let end = match is_torn && ledger.last().id == self.mark.stretch {
            true => F::rewind(dir, position)?,
            false => position.catch_up(dir)?,
        };
        let has_shrunk = end.extent() < position.extent();
        Ok((end, has_shrunk))
    }

    fn turn<'a>(&self, place: &'a Place) -> Turn<'a> {
        let Session { ledger, has_lost_start, .. } = &self.session;
        let owns_hyperparams =
            ledger.as_ref().is_some_and(|ledger| ledger.are_hyperparams_of(&self.mark.writer));
        Turn { dir: &place.dir, owns_hyperparams, has_lost_start: *has_lost_start }
    }

    fn is_marked(&self, place: &Place) -> bool {
        self.mark.claim.as_ref() == Some(&place.claim)
    }

    fn place(&self, claim: Claim) -> Result<Place> {
        let dir = self.folder.path_of(&claim);
        Ok(Place { dir: path::absolute(&dir).context(|| opening(&dir))?, claim })
    }
}

fn opening(dir: &Path) -> String {
    format!("cannot open the logs in {}", dir.display())
}

fn warn_of_missing<F: Format>(dir: &Path) {
    let (kind, dir) = (F::KIND, dir.display());
    warning!("the {kind} log of the saved run is missing or incomplete; going on in {dir}");
}

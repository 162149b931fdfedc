//! Saving a writer in a checkpoint, and going on from there.
//!
//! A resumed writer goes on in one of two ways:
//!
//! - If the last stretch is its own, it **rewinds** the log to its mark.
//! - Otherwise it removes nothing and **appends**. So does a fork, under a new id, and a run that
//!   trains nothing. Some of the records to come are in the log already, having been written after
//!   the mark. It knows those by their fingerprints and leaves them out, so it touches no file
//!   until a record is really missing.

use firebox_core::internal::run::unique_id;
use firebox_core::{Context, Record, Result, warning};

use super::{Mark, Phase, Place, Session, Writer, Written, opening, warn_of_missing};
use crate::files::disk;
use crate::files::folder::Claim;
use crate::files::format::Format;
use crate::files::ledger::{Ledger, Stretch};

impl<F: Format> Writer<F> {
    pub(in crate::files) fn save(&self) -> Result<Record> {
        let Mark { writer, claim, stretch, position, original, written } = &self.mark;
        let has_moved = matches!(self.session.phase, Phase::AtEnd { .. });
        Record::new()
            .with("claim", claim)?
            .with("position", position)?
            .with("writer", writer)?
            .with("stretch", stretch)?
            .with("original", original)?
            .with("written", if has_moved { &self.session.written } else { written })
    }

    /// Changes no file. The folder is adopted here, so that loggers which share it follow.
    pub(in crate::files) fn load(&mut self, record: &Record, is_open: bool) -> Result<()> {
        let mut mark = read_mark(record)?;
        let found = self.find_log(mark.claim.as_ref(), &mark.writer)?;
        let is_own = match (&found, &self.run.checkpoints) {
            (Some((place, last)), Some(run)) => run.owns(&place.dir, last.address.as_ref()),
            _ => !self.run.is_fork(),
        };
        if let Some((place, _)) = found.filter(|_| is_own) {
            self.folder.adopt(place.claim);
        }
        let former = (is_open && self.mark.writer != mark.writer).then(|| self.mark.writer.clone());
        if !is_own {
            mark.original = Some(std::mem::replace(&mut mark.writer, unique_id()));
        }
        self.mark = mark;
        self.session =
            Session { phase: Phase::Loaded, is_fork: !is_own, former, ..Session::default() };
        Ok(())
    }

    /// The folder that `writer` wrote in, with its last stretch there. That is the saved one, unless
    /// the writer got another after its checkpoint.
    fn find_log(&self, saved: Option<&Claim>, writer: &str) -> Result<Option<(Place, Stretch<F>)>> {
        let last_in = |claim: Claim| -> Result<_> {
            let place = self.place(claim)?;
            let last = Ledger::read(&place.dir, &place.claim.id)?.last_of(writer).cloned();
            Ok((place, last))
        };
        if let Some(saved) = saved
            && self.folder.has(saved)?
        {
            let (place, last) = last_in(saved.clone())?;
            return Ok(Some((place, last.unwrap_or_default())));
        }
        let mut others = self.folder.candidates().into_iter().flat_map(last_in);
        Ok(others.find_map(|(place, last)| Some((place, last?))))
    }

    /// Looks for the loaded mark in the log, and chooses how to go on, unless that has been done.
    pub(in crate::files) fn resume(&mut self) -> Result<()> {
        if self.session.phase != Phase::Loaded {
            return Ok(());
        }
        let place = self.folder.existing()?.map(|claim| self.place(claim)).transpose()?;
        let is_saved_folder = place.as_ref().is_some_and(|place| self.is_marked(place));
        let mut has_been_here = false;
        if let Some(place) = &place {
            let looked = disk::locked(&place.dir, || self.look_at_log(place));
            has_been_here = looked.context(|| opening(&place.dir))?;
        }
        if self.session.phase != Phase::Loaded {
            self.session.place = place;
            return Ok(());
        }

        let (is_fork, is_known) = (self.session.is_fork, is_saved_folder || has_been_here);
        let is_missing = self.mark.claim.is_some() && !is_known;
        let kind = F::KIND;
        match (place.filter(|_| is_known), self.run.is_over) {
            (_, true) if is_fork => self.session.phase = Phase::Detached,
            (_, true) if is_missing => {
                warning!("the {kind} log of the saved run is missing");
                self.session.phase = Phase::Detached;
            }
            (Some(place), is_over) => {
                let dir = place.dir.display();
                if is_fork {
                    warning!(
                        "the {kind} log in {dir} is that of the run which this one was copied from; \
                         it is kept and appended to. Give each run a folder of its own"
                    );
                } else if !is_over && is_saved_folder {
                    warning!(
                        "another run has written to the {kind} log in {dir}; it is kept and \
                         appended to"
                    );
                }
                (self.session.phase, self.session.place) = (Phase::Behind, Some(place));
            }
            (None, _) => {
                (self.session.phase, self.session.has_lost_start) = (Phase::Unplaced, is_missing);
            }
        }
        Ok(())
    }

    /// Rewinds the log if its last stretch is this writer's, and notes which of the run's records stay
    /// after the mark.
    /// Returns whether the run has written in this folder.
    fn look_at_log(&mut self, place: &Place) -> Result<bool> {
        let (dir, is_marked) = (&*place.dir, self.is_marked(place));
        let mut ledger = Ledger::<F>::read(dir, &place.claim.id)?;
        if is_marked && self.session.former.as_ref() == Some(&ledger.last().writer) {
            F::rewind(dir, &ledger.last().start)?;
            ledger.pop()?;
        }
        let mut later = ledger.since(&self.mark.stretch).to_vec();
        match later.first_mut().filter(|_| is_marked) {
            Some(marked) => marked.start = self.mark.position.clone(),
            None => later.clear(),
        }
        let is_own = |last: &&Stretch<F>| last.writer == self.mark.writer && !self.run.is_over;
        let rewound = later.last().filter(is_own).map(|last| F::rewind(dir, &last.start));
        let rewound = rewound.transpose()?;

        let Mark { writer, original, .. } = &self.mark;
        let is_of_run = |stretch: &Stretch<F>| {
            stretch.writer == *writer || Some(&stretch.writer) == original.as_ref()
        };
        let later = if later.is_empty() { ledger.stretches() } else { &later };
        let kept = &later[..later.len() - usize::from(rewound.is_some())];
        self.session.written = if is_marked { self.mark.written.clone() } else { Written::new() };
        for (index, stretch) in kept.iter().enumerate().filter(|(_, s)| is_of_run(s)) {
            let end = later.get(index + 1).map(|next| &next.start);
            for fingerprint in stretch.start.fingerprints(dir, end)? {
                *self.session.written.entry(fingerprint).or_default() += 1;
            }
        }
        let has_been_here = ledger.stretches().iter().any(is_of_run);
        if let Some(position) = rewound {
            if position.extent() < self.mark.position.extent() {
                warn_of_missing::<F>(dir);
                self.session.has_lost_start = true;
            }
            (self.mark.stretch, self.mark.position) = (ledger.last().id.clone(), position);
            self.session.phase = Phase::AtEnd { is_torn: false };
        }
        Ok(has_been_here)
    }
}

fn read_mark<F: Format>(record: &Record) -> Result<Mark<F>> {
    let mut mark =
        Mark { claim: record.get("claim")?, position: record.get("position")?, ..Mark::default() };
    if record.cbor_values().contains_key("writer") {
        (mark.writer, mark.stretch) = (record.get("writer")?, record.get("stretch")?);
        (mark.original, mark.written) = (record.get("original")?, record.get("written")?);
    } else if let Some(claim) = &mark.claim {
        // firebox 0.1.0 saved it, and the ledger has this name for that writer.
        mark.writer.clone_from(&claim.id);
    }
    Ok(mark)
}

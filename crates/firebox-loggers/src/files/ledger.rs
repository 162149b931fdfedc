//! Who wrote which part of a log.
//!
//! The log itself holds no id, so that equal runs give equal bytes. Beside it lies the hidden file
//! `.firebox-writers-<kind>`, with one line of JSON for each stretch: the records that one writer
//! added with no other in between. A stretch is noted before its first record, and lasts until the
//! start of the next. So the file changes only when the writer does, and a kill cannot leave it
//! behind the log.
//!
//! firebox 0.1.0 kept no ledger. What it wrote is the stretch with the empty id, which is implied
//! unless the file has it, and whose writer goes by the folder's id.
//!
//! This is a stored format, which `docs/logging.md` specifies. Fields may be added with a default.

use std::io::Read;
use std::path::{Path, PathBuf};

use firebox_core::internal::owner::Address;
use firebox_core::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::disk;
use super::format::Format;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Line<S> {
    #[serde(default)]
    version: u64,
    #[serde(flatten)]
    stretch: S,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stretch<F> {
    pub(super) id: String,
    pub(super) writer: String,
    pub(super) start: F,
    /// The file of hyper-parameters is the writer's from here on.
    pub(super) takes_hyperparams: bool,
    /// `None` for a run without checkpoints.
    pub(super) address: Option<Address>,
}

#[derive(Debug)]
pub(super) struct Ledger<F> {
    path: PathBuf,
    /// Never empty.
    stretches: Vec<Stretch<F>>,
    /// The bytes of the whole lines that were read or written.
    length: u64,
}

impl<F: Format> Ledger<F> {
    pub(super) fn read(dir: &Path, folder_id: &str) -> Result<Self> {
        let (path, mut bytes) = (dir.join(format!(".firebox-writers-{}", F::KIND)), Vec::new());
        let read = disk::read(&path, 0..disk::length(&path)?)?.read_to_end(&mut bytes);
        read.context(|| format!("cannot read {}", path.display()))?;
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|l| l.ends_with(b"\n"));
        // The records of a damaged line, or one of a newer version, are nobody's and never removed.
        let nobodys = || Stretch { id: "damaged".into(), ..Stretch::default() };
        let parse = |line| match serde_json::from_slice(line) {
            Ok(Line { version: ..=VERSION, stretch }) => stretch,
            _ => nobodys(),
        };
        let mut stretches: Vec<Stretch<F>> = lines.clone().map(parse).collect();
        if stretches.first().is_none_or(|first| !first.id.is_empty()) {
            let (writer, takes_hyperparams) = (folder_id.into(), true);
            stretches.insert(0, Stretch { writer, takes_hyperparams, ..Stretch::default() });
        }
        Ok(Self { path, stretches, length: lines.map(|line| line.len() as u64).sum() })
    }

    /// Whether no other writer has noted a stretch since this was read.
    pub(super) fn is_current(&self) -> Result<bool> {
        Ok(disk::length(&self.path)? == self.length)
    }

    pub(super) fn stretches(&self) -> &[Stretch<F>] {
        &self.stretches
    }

    pub(super) fn last(&self) -> &Stretch<F> {
        &self.stretches[self.stretches.len() - 1]
    }

    /// The stretch with this id and those after it, or none.
    pub(super) fn since(&self, id: &str) -> &[Stretch<F>] {
        let index = self.stretches.iter().position(|stretch| stretch.id == id);
        &self.stretches[index.unwrap_or(self.stretches.len())..]
    }

    pub(super) fn last_of(&self, writer: &str) -> Option<&Stretch<F>> {
        self.stretches.iter().rfind(|stretch| stretch.writer == writer)
    }

    pub(super) fn are_hyperparams_of(&self, writer: &str) -> bool {
        let taken = self.stretches.iter().rfind(|stretch| stretch.takes_hyperparams);
        taken.is_some_and(|stretch| stretch.writer == writer)
    }

    pub(super) fn push(&mut self, stretch: Stretch<F>) -> Result<()> {
        disk::truncate(&self.path, self.length)?;
        self.length = disk::append(&self.path, line(&stretch)?.as_bytes())?;
        self.stretches.push(stretch);
        Ok(())
    }

    /// Forgets the last stretch, whose records have been removed.
    pub(super) fn pop(&mut self) -> Result<()> {
        self.replace(self.stretches[..self.stretches.len().max(2) - 1].to_vec())
    }

    /// Notes where the run of the last stretch is now.
    pub(super) fn set_address(&mut self, address: Address) -> Result<()> {
        if self.last().address.as_ref() == Some(&address) {
            return Ok(());
        }
        let mut stretches = self.stretches.clone();
        stretches[self.stretches.len() - 1].address = Some(address);
        self.replace(stretches)
    }

    fn replace(&mut self, stretches: Vec<Stretch<F>>) -> Result<()> {
        let text = stretches.iter().map(line).collect::<Result<String>>()?;
        disk::set(&self.path, &text)?;
        (self.stretches, self.length) = (stretches, text.len() as u64);
        Ok(())
    }
}

fn line<F: Format>(stretch: &Stretch<F>) -> Result<String> {
    Ok(serde_json::to_string(&Line { version: VERSION, stretch }).map_err(Error::new)? + "\n")
}

//! The rows of streams. Their programs need no Burn.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::programs::number;
use crate::cargo::{Build, Profile, root, target_dir};
use crate::process::Run;
use crate::python::Python;
use crate::tools::install_once;

/// So many tokens from a corpus of `xtask/python/streams/prepare.py`.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    corpus: &'static str,
    tokens: u64,
    /// Otherwise the tokens are bytes.
    uses_gpt2: bool,
}

/// 90% of 100 MB.
pub(super) const SMALL: Reading = Reading { corpus: "small", tokens: 90_000_000, uses_gpt2: false };
/// 90% of 1 GB, in ten times as many shards.
pub(super) const LARGE: Reading = Reading { corpus: "large", tokens: 900_000_000, ..SMALL };
pub(super) const TOKENIZED: Reading = Reading { tokens: 10_000_000, uses_gpt2: true, ..SMALL };
/// 90% of one shard of 1 GB.
pub(super) const LATE: Reading = Reading { corpus: "single", ..LARGE };
pub(super) const EARLY: Reading = Reading { tokens: 10_000_000, ..LATE };

impl Reading {
    /// A task of `crates/firebox-data/benches/streams.rs`, which starts with an empty cache.
    pub(super) fn ours(self, task: &str) -> Result<f64> {
        let release = Build::with(&["tokenizers"]).profile(Profile::Release);
        let [program] = release.executables([("--bench", "streams")])?;
        let (mut command, cache) = (Command::new(program), TempDir::new_in(target_dir())?);
        command.arg(prepared(self.corpus)?).arg(cache.path()).arg(task);
        self.measure(command)
    }

    /// The time that Hugging Face's `datasets` takes.
    pub(super) fn datasets(self) -> Result<f64> {
        let mut command = Python::new("streams")?.script("peer.py");
        command.arg(prepared(self.corpus)?);
        self.measure(command)
    }

    fn measure(self, mut command: Command) -> Result<f64> {
        command.arg(self.tokens.to_string());
        if self.uses_gpt2 {
            command.arg(prepared("gpt2")?.join("tokenizer.json"));
        }
        number(command)
    }
}

/// It is kept in the build folder, since a corpus takes a minute to write.
fn prepared(name: &str) -> Result<PathBuf> {
    let folder = target_dir().join("bench-streams").join(name);
    let files = folder.join("files");
    install_once(&folder, "1", || {
        Python::new("streams")?.script("prepare.py").arg(name).arg(root()).arg(&files).run()
    })?;
    Ok(files)
}

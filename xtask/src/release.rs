//! The released commits, and their sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{root, target_dir};
use crate::process::Run;
use crate::tools::install_once;

/// Oldest first. Add each new release here.
pub(crate) const RELEASES: &[Release] =
    &[Release { commit: "6f86a0834ea38104b2f7a50847f4bf9c7bcdf82e" }];

/// A commit whose programs and stored files must work with every later one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Release {
    commit: &'static str,
}

impl Release {
    pub(crate) fn name(self) -> &'static str {
        &self.commit[..7]
    }

    /// A folder with the files of the commit, which outlasts the task.
    pub(crate) fn source(self) -> Result<PathBuf> {
        let folder = target_dir().join("releases").join(self.name());
        install_once(&folder, self.commit, || self.export(&folder))?;
        Ok(folder)
    }

    fn export(self, folder: &Path) -> Result<()> {
        let git = |words: &[&str]| {
            let mut git = Command::new("git");
            git.current_dir(root()).args(words).arg(self.commit);
            git
        };
        // A shallow clone lacks the commit.
        if git(&["cat-file", "-e"]).run().is_err() {
            let fetched = git(&["fetch", "--quiet", "origin"]).run();
            fetched.with_context(|| format!("this checkout lacks the release {}", self.name()))?;
        }
        fs::create_dir_all(folder)?;
        let archive = tempfile::NamedTempFile::new()?;
        git(&["archive", "--format=tar"]).stdout(archive.reopen()?).run()?;
        Command::new("tar").arg("-xf").arg(archive.path()).current_dir(folder).run()
    }
}

/// The first block of code in `language` on a page of Markdown.
pub(crate) fn code_block(page: &Path, language: &str) -> Result<String> {
    let text = fs::read_to_string(page)?;
    let after = text.split_once(&format!("```{language}")).map(|(_, after)| after);
    let block = after.and_then(|after| after.split_once('\n')?.1.split("```").next());
    block.map(Into::into).with_context(|| format!("{} has no {language} block", page.display()))
}

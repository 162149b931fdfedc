//! The file that `--html` names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use firebox_core::internal::file::Draft;
use firebox_core::{Context, Result, ensure};

/// The page's path, with links followed. It is in none of the command's inputs.
pub(crate) struct HtmlFile(PathBuf);

impl HtmlFile {
    pub(crate) fn outside<'a>(
        path: &Path,
        inputs: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Self> {
        let place = resolve(path).context(|| format!("cannot write {}", path.display()))?;
        for input in inputs {
            ensure!(
                !input.canonicalize().is_ok_and(|input| place.starts_with(input)),
                "--html {} would write into the input {}",
                path.display(),
                input.display()
            );
        }
        Ok(Self(place))
    }

    pub(crate) fn write(&self, html: &str) -> Result<()> {
        let Self(path) = self;
        let is_stream = path.metadata().is_ok_and(|found| !found.is_file());
        let written =
            if is_stream { fs::write(path, html).map_err(Into::into) } else { replace(path, html) };
        written.context(|| format!("cannot write {}", path.display()))
    }
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    path.canonicalize().or_else(|error| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Ok(folder.canonicalize()?.join(name)),
        _ => Err(error),
    })
}

/// A rename keeps the old page if the disk is full, and never writes through a link to an input.
fn replace(path: &Path, html: &str) -> Result<()> {
    let draft = path.with_file_name(format!(".firebox-{}.partial", std::process::id()));
    Draft::write(draft, |file| Ok(file.write_all(html.as_bytes())?))?.publish(path)
}

//! Starting the user's command as a replay, and reading what its ranks report.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use firebox_core::internal::probe::REPLAY_VARIABLE;
use firebox_core::{Context, Error, Result, bail, ensure};
use firebox_journal::replay::{Ending, PROTOCOL, Report, Request};

/// The reports of all ranks, in order. None has `Ending::Failed`.
pub(crate) fn launch(command: &[OsString], request: &Request) -> Result<Vec<Report>> {
    let [program, arguments @ ..] = command else { bail!("the command is empty") };
    // The reports go beside the dumps if there are any, since ranks on other hosts can reach those.
    let parent = request.dump.clone().unwrap_or_else(std::env::temp_dir);
    let reports = std::fs::create_dir_all(&parent)
        .and_then(|()| tempfile::Builder::new().prefix(".firebox-replay-").tempdir_in(&parent))
        .context(|| format!("cannot write in {}", parent.display()))?;
    let request = Request { protocol: PROTOCOL, reports: reports.path().into(), ..request.clone() };

    let mut child = Command::new(program);
    child.args(arguments).stdout(io::stderr());
    child.env(REPLAY_VARIABLE, serde_json::to_string(&request).map_err(Error::new)?);
    let status = child.status().context(|| format!("cannot start {}", program.display()))?;

    let Some(first) = Report::read(reports.path(), 0)? else {
        bail!(
            "the command has ended ({status}) without a replay. It must run an engine with a \
             `Checkpoint` in {}, be built with this release of firebox, and get the variable \
             {REPLAY_VARIABLE} from any wrapper",
            request.run.display()
        );
    };
    let mut all = vec![Some(first.clone())];
    for rank in 1..first.ranks {
        all.push(Report::read(reports.path(), rank)?);
    }
    for report in all.iter().flatten() {
        if let Ending::Failed(why) = &report.ending {
            bail!("{why}");
        }
    }
    if let Some(rank) = all.iter().position(Option::is_none) {
        bail!("rank {rank} has left no report in {}, which all ranks must reach", parent.display());
    }
    Ok(all.into_iter().flatten().collect())
}

/// The absolute path of `dir`. Fails if it holds dumps that are not to be replaced.
pub(crate) fn dump_folder(dir: &Path, overwrite: bool) -> Result<std::path::PathBuf> {
    let mut names = dir.read_dir().into_iter().flatten().flatten().map(|child| child.file_name());
    ensure!(
        overwrite || !names.any(|name| name.to_string_lossy().contains("___dump_index=")),
        "{} holds dumps already: choose another folder, or replace them with --overwrite",
        dir.display()
    );
    std::path::absolute(dir).context(|| format!("cannot use `{}` as a folder", dir.display()))
}

//! How this process was started, so that people can be told how to start it again.

use std::path::Path;

use firebox_dist::{Launcher, World};
use firebox_journal::setup::command_line;

/// The program and its arguments, after `mpirun` if there are other processes.
pub(super) fn words() -> Vec<String> {
    let world = World::current().ok().filter(|world| world.launcher() != Launcher::Threads);
    let launcher = match world.map_or(1, |world| world.size()) {
        1 => Vec::new(),
        ranks => vec!["mpirun".into(), "-n".into(), ranks.to_string()],
    };
    launcher.into_iter().chain(std::env::args_os().map(|w| w.to_string_lossy().into())).collect()
}

/// The command that finds the origin of a NaN in the run whose checkpoints are in `folder`.
pub(crate) fn to_find_nan(folder: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let folder =
        folder.strip_prefix(here).unwrap_or(folder).join("").to_string_lossy().into_owned();
    let folder = if folder.is_empty() { "." } else { folder.trim_end_matches(['/', '\\']) };
    let replay = ["firebox", "replay", folder, "--nan", "--"].map(String::from);
    command_line(replay.into_iter().chain(words()))
}

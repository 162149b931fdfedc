//! Running independent programs two at a time.

use std::io::{Read, Seek, Write, stdout};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::process::Run;

/// Most checks wait for a process or a download, or work on one core. More would starve the tests
/// that have a timeout.
const AT_ONCE: usize = 2;

/// Starts the named commands in their order, and runs all of them even if one fails.
pub(crate) fn run_side_by_side(commands: Vec<(String, Command)>) -> Result<()> {
    let pool = ThreadPoolBuilder::new().num_threads(AT_ONCE).build()?;
    let failure = |(name, command): (String, _)| {
        run_then_show(&name, command).err().map(|error| format!("{name}: {error:#}"))
    };
    let failed: Vec<_> =
        pool.install(|| commands.into_iter().par_bridge().filter_map(failure).collect());
    ensure!(failed.is_empty(), "these have failed:\n  {}", failed.join("\n  "));
    Ok(())
}

/// Holds the output back, so that it is not mixed with another program's.
fn run_then_show(name: &str, mut command: Command) -> Result<()> {
    eprintln!("starting {name}");
    let (mut file, started) = (tempfile::tempfile()?, Instant::now());
    let ran = command.stdout(file.try_clone()?).stderr(file.try_clone()?).run();
    let mut output = format!("\n== {name}, in {:.0?}\n", started.elapsed()).into_bytes();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    stdout().write_all(&output)?;
    ran
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_named_and_stops_no_other_command() {
        let folder = tempfile::tempdir().unwrap();
        let commands = ["exit 3", "touch a", "touch b", "exit 4", "touch c"].map(|script| {
            let mut command = Command::new("sh");
            command.current_dir(folder.path()).args(["-c", script]);
            (script.to_owned(), command)
        });
        let error = run_side_by_side(commands.into()).unwrap_err().to_string();
        assert!(error.contains("exit 3:") && error.contains("exit 4:"), "{error}");
        assert!(!error.contains("touch"), "{error}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    }
}

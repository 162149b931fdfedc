//! Two processes that take short turns, so that a machine's changing speed hits both alike.
//!
//! At the end of a turn a process prints its seconds a step to stderr, and waits for a line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStderr, ChildStdin, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The figures of both commands, turn by turn. The first turn warms up and is left out.
pub(super) fn alternate(mut ours: Command, mut baseline: Command) -> Result<Vec<(f64, f64)>> {
    let mut ours = Player::start(&mut ours)?;
    let mut baseline = Player::start(&mut baseline)?;
    let mut turns = Vec::new();
    while let (Some(ours), Some(baseline)) = (ours.play()?, baseline.play()?) {
        turns.push((ours, baseline));
    }
    ensure!(!turns.is_empty(), "a side ended without taking turns");
    Ok(turns)
}

struct Player {
    name: String,
    child: Child,
    go: ChildStdin,
    reports: Lines<BufReader<ChildStderr>>,
}

impl Player {
    fn start(command: &mut Command) -> Result<Self> {
        let name = format!("{command:?}");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let (go, reports) = child.stdin.take().zip(child.stderr.take()).context("no pipes")?;
        let mut player = Self { name, child, go, reports: BufReader::new(reports).lines() };
        player.report()?;
        Ok(player)
    }

    fn play(&mut self) -> Result<Option<f64>> {
        writeln!(self.go).with_context(|| format!("{} has ended early", self.name))?;
        self.report()
    }

    /// The figure of the turn, or none if the process has ended well.
    fn report(&mut self) -> Result<Option<f64>> {
        for line in &mut self.reports {
            let line = line?;
            match line.parse() {
                Ok(seconds) => return Ok(Some(seconds)),
                Err(_) => eprintln!("{line}"),
            }
        }
        let status = self.child.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(None)
    }
}

/// A side that outlives a failure of the other must not slow down what runs next.
impl Drop for Player {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    fn reporting(figures: &str) -> Command {
        shell(&format!("for x in {figures}; do echo note >&2; echo $x >&2; read go; done"))
    }

    #[test]
    fn turns_are_paired_without_the_first() {
        let turns = alternate(reporting("9 1 2"), reporting("9 3 4")).unwrap();
        assert_eq!(turns, [(1.0, 3.0), (2.0, 4.0)]);
    }

    #[test]
    fn a_side_that_fails_is_named() {
        let failing = shell("echo 1 >&2; read go; exit 3");
        let error = alternate(reporting("1 2 3"), failing).unwrap_err().to_string();
        assert!(error.contains("exit 3") && error.contains("status: 3"), "{error}");
    }
}

//! `firebox bisect`: `finding` compares the journals, and `report` prints the result.

mod finding;
mod report;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firebox_core::{Context, Result, bail, ensure};
use firebox_dump::{Comparator, Rules, Side};
use firebox_journal::replay::Request;

use self::finding::{Finding, Verdict};
use self::report::Replays;
use crate::output::{TROUBLE, complain};
use crate::replay::Replayed;
use crate::replay::launch::dump_folder;

/// Names the first iteration at which two runs part, and what parted first.
///
/// It reads their journals. Given both commands, it also replays that iteration and names the tensor.
#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 0 if the runs agree, 1 if they part, and 2 if it cannot tell.")]
pub(crate) struct Bisect {
    /// The folder of one run's checkpoints, or one above it.
    a: PathBuf,
    /// The same for the other run.
    b: PathBuf,
    /// The relative difference that losses and norms may have. By default, runs on the same CPU backend
    /// and number of ranks must have the same bits, and others may differ by 0.001.
    #[arg(long, value_name = "NUMBER")]
    tolerance: Option<f64>,
    /// The command that started A, as one argument. It is split as by a shell, but no shell runs it.
    #[arg(long, value_name = "COMMAND", requires = "command_b")]
    command_a: Option<String>,
    /// The same for B.
    #[arg(long, value_name = "COMMAND", requires = "command_a")]
    command_b: Option<String>,
    /// Keeps the dumps of the replays, in `a` and `b` below this folder.
    #[arg(long, value_name = "DIR", requires = "command_a")]
    dump: Option<PathBuf>,
    /// Replaces the dumps that the folder has.
    #[arg(long, requires = "dump")]
    overwrite: bool,
    /// Prints one JSON object instead of text.
    #[arg(long)]
    json: bool,
}

impl Bisect {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        ensure!(self.tolerance.is_none_or(|it| it >= 0.0), "the tolerance must be 0 or more");
        let finding = Finding::of([&self.a, &self.b], self.tolerance)?;
        // The journals' result is printed even if a replay fails.
        let replays = self.replay(&finding).unwrap_or_else(|error| {
            complain(format_args!("error: {error}"));
            None
        });
        match self.json {
            true => writeln!(out, "{:#}", report::json(&finding, replays.as_ref()))?,
            false => report::text(&finding, replays.as_ref(), out)?,
        }
        Ok(ExitCode::from(match finding.verdict() {
            Verdict::Agree => 0,
            Verdict::Part => 1,
            Verdict::Unknown => TROUBLE,
        }))
    }

    fn replay(&self, Finding { sides, comparison, .. }: &Finding) -> Result<Option<Replays>> {
        let (Some(parting), Some(a), Some(b)) =
            (&comparison.parting, &self.command_a, &self.command_b)
        else {
            return Ok(None);
        };
        let scratch = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
        let root = self.dump.as_deref().unwrap_or(scratch.path());
        let replay = |name: &str, run: &Path, command: &str| -> Result<_> {
            let dump = dump_folder(&root.join(name), self.overwrite)?;
            let request = Request {
                run: run.into(),
                iteration: Some(parting.iteration),
                watches_layers: true,
                dump: Some(dump.clone()),
                ..Request::default()
            };
            let replayed = Replayed::of(&split(command)?, request)?;
            Ok((Side::open(dump)?, replayed.check.to_string()))
        };
        let (a, check_a) = replay("a", &sides[0].folder, a).context(|| "cannot replay A")?;
        let (b, check_b) = replay("b", &sides[1].folder, b).context(|| "cannot replay B")?;
        let rules = match comparison.tolerance {
            Some(_) => Rules::default(),
            None => Rules::default().threshold(0.0),
        };
        let tensors = Comparator::new().rules(rules).compare(&a, &b)?;
        Ok(Some(Replays { tensors, checks: [check_a, check_b] }))
    }
}

fn split(command: &str) -> Result<Vec<OsString>> {
    let Some(words) = shlex::split(command) else { bail!("`{command}` has an open quote") };
    Ok(words.into_iter().map(Into::into).collect())
}

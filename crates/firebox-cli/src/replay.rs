//! `firebox replay`.
//!
//! The user's command is started with a request in its environment, and each rank answers with a
//! report in a temporary folder. It may be started up to three times:
//!
//! 1. With `--nan`, if the journal does not name the failing iteration, to find that iteration.
//! 2. To run the iteration with the layers tapped, and to dump it.
//! 3. Without the taps, if the result differs from the journal by what may be their rounding.

mod check;
pub(crate) mod launch;
mod origin;

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firebox_checkpoint::internal::find_run_folder;
use firebox_core::internal::text::printable;
use firebox_core::{Result, bail};
use firebox_journal::entry::Part;
use firebox_journal::file::Reader;
use firebox_journal::replay::{Ending, Report, Request};

use self::check::Check;
use self::launch::{dump_folder, launch};
use crate::wording::span;

/// Runs a past iteration again and looks inside it. The run's own files stay as they are.
///
/// COMMAND is the one that started the run. It loads the last checkpoint before the iteration, runs up
/// to it, and ends. The run may be live.
#[derive(Debug, clap::Args)]
#[command(
    group = clap::ArgGroup::new("which").required(true),
    after_help = "Exits with 0 once it has run the iteration, 1 if it has left the journal's record, \
                  and 2 if it could not run."
)]
pub(crate) struct Replay {
    /// The folder of the run's checkpoints, or one above it.
    run: PathBuf,
    /// The iteration, counted from 1.
    #[arg(long, value_name = "N", group = "which")]
    iteration: Option<NonZeroU64>,
    /// Takes the first iteration with a NaN or an infinity, and names the origin of that.
    #[arg(long, group = "which")]
    nan: bool,
    /// Dumps the iteration's weights, layer outputs, loss and gradients into this folder.
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Replaces the dumps that the folder has.
    #[arg(long, requires = "dump")]
    overwrite: bool,
    /// The program with its arguments, or a wrapper such as `cargo run` or `mpirun`.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// A replay that has run its iteration.
pub(crate) struct Replayed {
    iteration: u64,
    reports: Vec<Report>,
    pub(crate) check: Check,
}

impl Replay {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        let run = find_run_folder(&self.run)?;
        let request = Request {
            iteration: self.iteration.map(NonZeroU64::get).or_else(|| first_failure(&run)),
            seeks_nan: self.nan,
            watches_layers: true,
            dump: self.dump.as_deref().map(|dir| dump_folder(dir, self.overwrite)).transpose()?,
            run,
            ..Request::default()
        };
        let replayed = Replayed::of(&self.command, request)?;
        self.print(&replayed, out)?;
        Ok(ExitCode::from(u8::from(replayed.check.has_left_the_record())))
    }

    fn print(&self, replayed: &Replayed, out: &mut impl Write) -> Result<()> {
        let Replayed { iteration, reports, check } = replayed;
        let [first, ..] = &reports[..] else { return Ok(()) };
        let origin = first.checkpoint.map_or("the beginning".into(), |iteration| {
            format!("the checkpoint of iteration {iteration}")
        });
        let replayed = span((first.checkpoint.unwrap_or(0) + 1, *iteration));
        writeln!(out, "Replayed {replayed} from {origin}.\n{check}")?;
        let (batch, epoch) = (first.iteration_in_epoch, first.epoch);
        writeln!(out, "Iteration {iteration} is batch {batch} of epoch {epoch}.")?;
        for (rank, report) in reports.iter().enumerate() {
            let of_rank =
                if reports.len() > 1 { format!(" of rank {rank}") } else { String::new() };
            if let Some(samples) = &report.samples {
                // Indices share a line, and places in files do not.
                let are_short = samples.iter().all(|place| !place.contains(' '));
                let gap = if are_short { " " } else { "\n    " };
                let list =
                    String::from_iter(samples.iter().map(|it| gap.to_owned() + &printable(it)));
                writeln!(out, "  samples{of_rank}:{list}")?;
            }
            if let Some(error) = &report.error {
                writeln!(out, "  error{of_rank}: {}", printable(error))?;
            }
        }
        if let Some(dir) = &self.dump {
            let count: usize = reports.iter().map(|report| report.dumps).sum();
            let dir = printable(&dir.to_string_lossy());
            writeln!(
                out,
                "Dumped {count} tensors as step {} into {dir}.",
                iteration.saturating_sub(1)
            )?;
        }
        if !origin::write(reports, *iteration, out)? && self.nan {
            writeln!(
                out,
                "\nNo layer, loss, gradient or weight of iteration {iteration} has a bad value. It is in \
                 what only the step sees, which a `Dumper` can show, or a sum of squares has overflowed."
            )?;
        }
        Ok(())
    }
}

impl Replayed {
    pub(crate) fn of(command: &[OsString], mut request: Request) -> Result<Self> {
        let mut reports = launch(command, &request)?;
        // Only now is it known which iteration to look into.
        if let Some(iteration) = reports.iter().filter_map(non_finite_at).min() {
            (request.iteration, request.seeks_nan) = (Some(iteration), false);
            reports = launch(command, &request)?;
        }
        for report in &reports {
            let Ending::EndedAfter(last) = report.ending else { continue };
            let how = report.error.as_ref().map_or("ends".into(), |it| format!("fails ({it})"));
            match request.iteration {
                Some(iteration) => {
                    bail!("the run {how} after iteration {last}, short of {iteration}")
                }
                None => bail!("the run {how} after iteration {last}, with no NaN or infinity"),
            }
        }
        let iteration = request.iteration.unwrap_or(0);
        let mut check = Check::of(&request.run, &reports, iteration);
        if check.may_differ_by_taps() {
            let plain = Request { watches_layers: false, dump: None, ..request };
            check = Check::of(&plain.run, &launch(command, &plain)?, iteration);
        }
        Ok(Self { iteration, reports, check })
    }
}

fn non_finite_at(report: &Report) -> Option<u64> {
    if let Ending::NonFiniteAt(iteration) = report.ending { Some(iteration) } else { None }
}

/// The first iteration that the journal records as not finite. Knowing it saves one start.
fn first_failure(run: &Path) -> Option<u64> {
    let mut entries = Reader::open(run).ok()??.map_while(Result::ok);
    Some(entries.find(|entry| entry.ranks.iter().any(Part::has_failed))?.key.iteration)
}

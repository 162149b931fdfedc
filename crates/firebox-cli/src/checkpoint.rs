//! `firebox checkpoint`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firebox_checkpoint::{Fault, Saved};
use firebox_core::{Error, Result, ensure};

use crate::output::TROUBLE;

/// Lists the checkpoints of a run, and checks every file against its checksum.
///
/// Nothing is changed, so the run may be live. The exit code is 0 if all are whole, 1 if one is
/// damaged, and 2 if there is none or one cannot be judged.
#[derive(Debug, clap::Args)]
pub(crate) struct Checkpoint {
    /// A run folder, or the folder of one checkpoint.
    path: PathBuf,
}

const HEADINGS: Row<&str> = ["checkpoint", "epoch", "ranks", "size", "status", "notes"];

type Row<Text = String> = [Text; 6];

impl Checkpoint {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        let folders = Saved::list(&self.path)?;
        ensure!(!folders.is_empty(), "there is no checkpoint in {}", self.path.display());
        let best = Saved::best(&self.path).ok().filter(|best| best.path() != self.path);

        let mut rows = vec![HEADINGS.map(String::from)];
        let (mut damaged, mut unknown) = (0, 0);
        for folder in &folders {
            match Saved::open(folder).and_then(|saved| saved.verify().map(|()| saved)) {
                Ok(saved) => {
                    let is_best = best.as_ref().is_some_and(|best| best.path() == folder);
                    rows.push(whole(&saved, is_best));
                }
                // A live run has just deleted it.
                Err(_) if folder.symlink_metadata().is_err() => {}
                Err(error) => {
                    let (count, status, why) = match damage(&error) {
                        Some(reason) => (&mut damaged, "DAMAGED", reason.into()),
                        None => (&mut unknown, "UNKNOWN", error.to_string()),
                    };
                    *count += 1;
                    rows.push([&name(folder), "-", "-", "-", status, &why].map(String::from));
                }
            }
        }

        write_table(&rows, out)?;
        let whole = rows.len() - 1 - damaged - unknown;
        let unjudged = if unknown > 0 { format!(", {unknown} unknown") } else { String::new() };
        writeln!(out, "\n{whole} whole, {damaged} damaged{unjudged}")?;
        Ok(match (damaged, unknown) {
            (0, 0) => ExitCode::SUCCESS,
            (0, _) => TROUBLE.into(),
            _ => ExitCode::FAILURE,
        })
    }
}

fn damage(error: &Error) -> Option<&str> {
    match error.find()? {
        Fault::Damaged { reason, .. } => Some(reason),
        _ => None,
    }
}

fn whole(saved: &Saved, is_best: bool) -> Row {
    let summary = saved.summary();
    let score = summary.score.as_ref().map(|score| {
        format!("{} = {:.6}{}", score.metric, score.value, if is_best { " (best)" } else { "" })
    });
    let notes = Vec::from_iter(score.into_iter().chain(summary.stopped.clone())).join("; ");
    let (epoch, ranks) = (summary.epoch.to_string(), saved.ranks().to_string());
    [name(saved.path()), epoch, ranks, size(saved.bytes()), "ok".into(), notes]
}

fn name(folder: &Path) -> String {
    folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into()
}

fn size(bytes: u64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|&(unit, _)| bytes as f64 >= unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

fn write_table(rows: &[Row], out: &mut impl Write) -> Result<()> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [w0, w1, w2, w3, w4] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for [name, epoch, ranks, size, status, notes] in rows {
        let line =
            format!("{name:w0$}  {epoch:>w1$}  {ranks:>w2$}  {size:>w3$}  {status:w4$}  {notes}");
        // Names and reasons are the user's text, and must not steer the terminal.
        writeln!(out, "{}", line.trim_end().replace(char::is_control, " "))?;
    }
    Ok(())
}

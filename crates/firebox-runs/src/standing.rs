//! A run's status, progress and checkpoints.
//!
//! A run whose checkpoints are locked is running. Otherwise its status file decides, and one that says
//! `running` without its lock means that the run was killed. A run with no status file is judged by its
//! last checkpoint, and then by its event files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firebox_checkpoint::{Goal, Saved, internal};
use firebox_core::internal::status::{self, Report, Status, is_locked};
use firebox_core::{Context, Result};

use crate::files::LogFolder;

/// A run on another host, whose lock may not show here, is live if it has written this recently.
const FRESH_SECONDS: u64 = 15;

#[derive(Clone, Debug, Default)]
pub(crate) struct Standing {
    /// The status file's content, corrected by the locks and the checkpoints.
    pub(crate) report: Report,
    /// The iteration of each checkpoint, oldest first.
    pub(crate) checkpoints: Vec<u64>,
    pub(crate) best_checkpoint: Option<u64>,
    /// What the checkpoints are ranked by.
    pub(crate) goal: Option<(String, Goal)>,
    pub(crate) faults: Vec<String>,
}

impl Standing {
    pub(crate) fn of<'a>(
        logs: impl Iterator<Item = &'a LogFolder> + Clone,
        checkpoints: Option<&Path>,
    ) -> Self {
        let mut standing = Self::default();
        let by_checkpoints =
            checkpoints.map(|folder| standing.read_checkpoints(folder)).unwrap_or_default();
        let reports = logs.clone().filter_map(|logs| {
            live_report(&logs.path)
                .inspect_err(|error| standing.faults.push(error.to_string()))
                .ok()?
        });
        let report = reports.max_by_key(|report| (report.status == Status::Running, report.time));
        let by_events = logs.filter_map(LogFolder::ending).last();
        let saved_at = standing.checkpoints.last().copied().unwrap_or(0);

        let (status, reason) =
            match (report.as_ref().map(|it| (it.status, it.iteration)), by_checkpoints) {
                (_, live @ (Status::Running, _)) => live,
                // It was killed after its final checkpoint.
                (
                    Some((Status::Killed, at)),
                    ended @ (Status::Finished | Status::StoppedEarly, _),
                ) if at <= saved_at => ended,
                (Some((status, _)), _) => {
                    (status, report.as_ref().and_then(|it| it.reason.clone()))
                }
                (None, (status @ (Status::Killed | Status::Unknown), _)) => {
                    (by_events.unwrap_or(status), None)
                }
                (None, by_checkpoints) => by_checkpoints,
            };
        standing.report = Report { status, reason, ..report.unwrap_or_default() };
        standing.advance_to(saved_at);
        if status == Status::Finished {
            standing.report.progress = Some(1.0);
        }
        standing
    }

    /// The status file is written only now and then, so a checkpoint or a log may be further.
    pub(crate) fn advance_to(&mut self, iteration: u64) {
        let Report { iteration: reported, progress, .. } = &mut self.report;
        if let Some(progress) = progress.as_mut().filter(|_| (1..iteration).contains(reported)) {
            *progress = (*progress * iteration as f64 / *reported as f64).min(1.0);
        }
        *reported = iteration.max(*reported);
    }

    fn read_checkpoints(&mut self, folder: &Path) -> (Status, Option<String>) {
        let mut open = |path: PathBuf| {
            // A checkpoint that a live run has just deleted is no fault.
            let note = |error: &firebox_core::Error| {
                self.faults.extend(path.exists().then(|| error.to_string()))
            };
            Saved::open(&path).inspect_err(note).ok()
        };
        let all = Vec::from_iter(
            Saved::list(folder).unwrap_or_default().into_iter().filter_map(&mut open),
        );
        self.checkpoints = all.iter().map(|saved| saved.summary().iteration).collect();
        self.checkpoints.dedup();
        if let Ok(best) = Saved::best(folder) {
            self.best_checkpoint = Some(best.summary().iteration);
            self.goal =
                best.summary().score.as_ref().map(|score| (score.metric.clone(), score.goal));
        }
        internal::status(folder, all.last())
    }
}

/// `None` if the folder has no status file.
pub(crate) fn read_report(folder: &Path) -> Result<Option<Report>> {
    let path = folder.join(status::FILE);
    match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes
            .and_then(|it| Ok(serde_json::from_slice(&it)?))
            .context(|| path.display().to_string()),
    }
}

fn live_report(folder: &Path) -> Result<Option<Report>> {
    // The lock is tried before and after the read, since the run may just be starting or ending.
    let was_locked = is_locked(&folder.join(status::LOCK));
    let Some(mut report) = read_report(folder)? else { return Ok(None) };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let is_live_elsewhere =
        report.host != sysinfo::System::host_name() && now.abs_diff(report.time) < FRESH_SECONDS;
    if report.status == Status::Running
        && !(was_locked || is_live_elsewhere || is_locked(&folder.join(status::LOCK)))
    {
        (report.status, report.seconds_left) = (Status::Killed, None);
    }
    Ok(Some(report))
}

#[cfg(test)]
#[test]
fn the_progress_follows_a_later_step() {
    let report = Report { iteration: 20, progress: Some(0.25), ..Report::default() };
    let mut standing = Standing { report, ..Standing::default() };
    [60, 40].into_iter().for_each(|iteration| standing.advance_to(iteration));
    assert_eq!((standing.report.iteration, standing.report.progress), (60, Some(0.75)));
}

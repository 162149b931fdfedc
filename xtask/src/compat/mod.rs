//! Holds today's firebox to its two promises.
//!
//! A release's examples and its README's program are built twice from the same sources: against the
//! release's own crates, and against today's. The first build stores runs, which the second must
//! finish. Both run on this machine, since another CPU would give other bits.

mod programs;
mod runs;
mod stored;

use anyhow::{Context, Result};

use self::programs::Programs;
use crate::cargo::{Build, fresh_dir, root};
use crate::release::{RELEASES, Release};

/// Checks that the programs of each release still build and run, and that its files still open.
#[derive(clap::Args)]
pub(crate) struct Compat {}

impl Compat {
    pub(crate) fn run(self) -> Result<()> {
        RELEASES.iter().try_for_each(|&release| {
            check(release).with_context(|| format!("a promise to {} is broken", release.name()))
        })
    }
}

fn check(release: Release) -> Result<()> {
    let source = release.source()?;
    stored::check_fixtures_are_unchanged(&source)?;
    let current = Programs::build(release, "current", root())?;
    let released = Programs::build(release, "released", &source)?;
    let firebox = Build::default().bin("firebox")?;

    let folder = fresh_dir(&format!("compat/{}/runs", release.name()))?;
    for job in runs::JOBS {
        let checked = job.check(&released, &current, &folder, &source);
        let twin = checked.with_context(|| format!("`{}`", job.program))?;
        stored::check_run_is_readable(&firebox, &twin.join(job.checkpoints), &twin)?;
        let replayed = job.check_replay(&firebox, &current, &twin);
        replayed.with_context(|| format!("cannot replay `{}`", job.program))?;
    }
    stored::check_reports(&firebox, &source)?;
    println!("the programs and the files of {} work", release.name());
    Ok(())
}

//! `firebox sweep`.
//!
//! `space` turns the arguments into trials, and `state` keeps their scores on disk. `search` runs
//! them, each as a `process`, and `outcome` prints the result.

mod outcome;
mod process;
mod search;
mod space;
mod state;

use std::collections::HashSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use firebox_core::{Result, bail, ensure};

use self::search::Search;
use self::space::Dimension;
use self::state::{Folder, State, Target};

/// Runs a program that takes `key=value` over a grid or a random search.
///
/// Each trial gets its values and its own folder as arguments. Start the same sweep again, and it goes on.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exits with 0 if a trial has a score, 1 if none has, and 2 for a wrong call."
)]
pub(crate) struct Sweep {
    /// The folder for the trials.
    dir: String,
    /// A list such as `rate=0.1,0.01`. With --trials, also a range: `width=8..64`, `dropout=0.0..0.5` or
    /// `rate=log:1e-5..1e-2`.
    #[arg(required = true, value_name = "KEY=VALUES")]
    space: Vec<Dimension>,
    /// Draws N trials at random, instead of running the whole grid.
    #[arg(long, value_name = "N")]
    trials: Option<NonZeroUsize>,
    /// The seed of those draws.
    #[arg(long, value_name = "N", default_value_t = 0, requires = "trials")]
    seed: u64,
    /// How many trials run at a time.
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Ranks the trials by the lowest value of this metric. The default is what their checkpoints are ranked
    /// by, or else `val/loss`.
    #[arg(long, value_name = "METRIC")]
    minimize: Option<String>,
    /// Ranks them by the highest value.
    #[arg(long, value_name = "METRIC", conflicts_with = "minimize")]
    maximize: Option<String>,
    /// Successive halving over the key that limits a run, such as `epochs=1..9`. All trials run to the first
    /// limit, and after each round the best go on to a higher one.
    #[arg(long, value_name = "KEY=FIRST..LAST")]
    halve: Option<String>,
    /// After each round one trial in N goes on, and its limit grows N times.
    #[arg(long, value_name = "N", default_value_t = 3, requires = "halve", value_parser = clap::value_parser!(u16).range(2..))]
    factor: u16,
    /// The key by which the program takes its folder.
    #[arg(long, value_name = "KEY", default_value = "out")]
    out_key: String,
    /// The program, and the arguments that all trials share. No shell runs it.
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Sweep {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        self.check_keys()?;
        let trials = match self.trials {
            Some(count) => space::random(&self.space, count.get(), self.seed)?,
            None => space::grid(&self.space)?,
        };
        let target = |metric: &Option<String>, maximize| {
            metric.clone().map(|metric| Target { metric, maximize })
        };
        let target = target(&self.minimize, false).or(target(&self.maximize, true));
        let mut state = State::new(self.command.clone(), self.rounds()?, target, trials);
        let folder = Folder::open(self.dir.as_ref(), &mut state)?;

        let (jobs, factor) = (self.jobs.get(), self.factor.into());
        let mut search = Search { folder, state, out_key: self.out_key, jobs, factor };
        let places = search.run()?;
        writeln!(out, "{}\n", search.table(&places))?;
        search.failures().try_for_each(|failure| writeln!(out, "{failure}"))?;
        let Some(command) = search.best_command(&places) else {
            writeln!(out, "No trial has a score.")?;
            return Ok(ExitCode::FAILURE);
        };
        writeln!(out, "The best trial:\n  {command}")?;
        Ok(ExitCode::SUCCESS)
    }

    /// Refuses a key that is given twice, since the program would silently drop one value.
    fn check_keys(&self) -> Result<()> {
        let limit = self.halve.iter().filter_map(|halve| Some(halve.split_once('=')?.0));
        let own =
            self.space.iter().map(|dimension| &*dimension.key).chain(limit).chain([&*self.out_key]);
        let mut keys = HashSet::<_>::from_iter(
            self.command.iter().filter_map(|it| Some(it.split_once('=')?.0)),
        );
        match own.into_iter().find(|key| !keys.insert(key)) {
            Some(key) => bail!(
                "`{key}` is given twice; the sweep gives each trial its values, its limit and its folder"
            ),
            None => Ok(()),
        }
    }

    /// For each round, the argument that limits its trials. Without `--halve` there is one round.
    fn rounds(&self) -> Result<Vec<Option<String>>> {
        let Some(halve) = &self.halve else { return Ok(vec![None]) };
        let parsed =
            halve.split_once('=').and_then(|(key, range)| Some((key, space::range::<u64>(range)?)));
        let Some((key, (first, last))) = parsed else {
            bail!("--halve is `{halve}`, not like `epochs=1..9`")
        };
        ensure!(0 < first && first < last, "the limits of --halve must rise, from 1 or more");
        let limits =
            std::iter::successors(Some(first), |limit| limit.checked_mul(self.factor.into()));
        let limits = limits.take_while(|&limit| limit < last).chain([last]);
        Ok(limits.map(|limit| Some(format!("{key}={limit}"))).collect())
    }
}

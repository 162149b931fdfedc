mod programs;
mod rows;
mod runs;
mod streams;
mod turns;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use serde_json::json;

use self::programs::Programs;
use self::rows::{ROWS, Row, Sides, Unit};

/// Measures firebox beside its peers, which it installs. Run it on an idle Linux machine.
///
/// Needs Python, micromamba, Open MPI and Debian's dataset-fashion-mnist.
#[derive(clap::Args)]
pub(crate) struct Bench {
    /// The rows to measure. The default is all but those of wgpu.
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// How often to run each side. A row whose baseline takes minutes runs once.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Writes a list of {"name", "ratio"}: our time or memory over the baseline's.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Bench {
    pub(crate) fn run(self) -> Result<()> {
        let is_chosen = |row: &&Row| match self.rows.is_empty() {
            true => !row.name.starts_with("wgpu"),
            false => self.rows.iter().any(|name| name == row.name),
        };
        let programs = Programs::default();
        let mut ratios = Vec::new();
        for row in ROWS.iter().filter(is_chosen) {
            let ratio = self.measure(row, &programs).with_context(|| row.name)?;
            ratios.push(json!({ "name": row.name, "ratio": ratio }));
            // After each row, so that a later failure loses nothing.
            if let Some(path) = &self.json {
                let text = format!("{:#}\n", json!(ratios));
                fs::write(path, text)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Prints the row, and returns the median of the ratios of its rounds.
    fn measure(&self, row: &Row, programs: &Programs) -> Result<f64> {
        let count = if row.is_slow { 1 } else { self.rounds };
        let rounds = (0..count).map(|round| Round::of(row.sides, round, programs));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let spread = |figure: fn(&Round) -> f64| Spread::of(rounds.iter().map(figure));
        let ratios = spread(|round| round.ratio);
        let verdict = match row.target {
            Some(target) if ratios.median <= target => format!("meets {target}"),
            Some(target) => format!("MISSES {target}"),
            None => String::new(),
        };
        println!(
            "{:28} {:>18} against {:>18}  ratio {:.4} ({:.4} to {:.4})  {verdict}",
            row.name,
            spread(|round| round.ours).show(row.unit),
            spread(|round| round.baseline).show(row.unit),
            ratios.median,
            ratios.least,
            ratios.most,
        );
        Ok(ratios.median)
    }
}

/// The figures from one new process of each side.
struct Round {
    ours: f64,
    baseline: f64,
    ratio: f64,
}

impl Round {
    fn of(sides: Sides, number: u16, programs: &Programs) -> Result<Self> {
        let pairs = match sides {
            Sides::InTurns(ours, baseline) => {
                turns::alternate(ours(programs)?, baseline(programs)?)?
            }
            Sides::Whole(ours, baseline) if number.is_multiple_of(2) => {
                vec![(ours(programs)?, baseline(programs)?)]
            }
            // Neither side always runs on the caches that the other has left.
            Sides::Whole(ours, baseline) => {
                let baseline = baseline(programs)?;
                vec![(ours(programs)?, baseline)]
            }
        };
        let median = |figure: fn(&(f64, f64)) -> f64| Spread::of(pairs.iter().map(figure)).median;
        Ok(Self {
            ours: median(|pair| pair.0),
            baseline: median(|pair| pair.1),
            ratio: median(|(ours, baseline)| ours / baseline),
        })
    }
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { least: values[0], median, most: values[last] }
    }

    fn show(&self, unit: Unit) -> String {
        let value = match unit {
            Unit::Seconds => format!("{:.2?}", std::time::Duration::from_secs_f64(self.median)),
            Unit::Bytes => format!("{:.1} MB", self.median / 1e6),
        };
        format!("{value} ±{:.0}%", 50.0 * (self.most - self.least) / self.median)
    }
}

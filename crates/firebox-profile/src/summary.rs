//! Statistics for each scope, and their table.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use firebox_core::internal::scope::DATA;
use firebox_core::internal::text::printable;

use crate::etdump::{Dropped, EtDump, TimedScope};

/// Where the time of a profile went. `Display` prints a table and the [verdict](Self::verdict).
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    scopes: Vec<ScopeStats>,
    runs: usize,
    recorded: Duration,
    dropped: Dropped,
}

/// The times of all scopes with one name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScopeStats {
    /// The name.
    pub name: String,
    /// How often it was entered.
    pub count: usize,
    /// The time inside it. Where it encloses itself, that time counts once.
    pub total: Duration,
    /// The time inside it and outside the scopes that it encloses.
    pub self_time: Duration,
    /// The mean duration.
    pub mean: Duration,
    /// The median duration.
    pub p50: Duration,
    /// The 99th percentile of the durations, interpolated as NumPy does.
    pub p99: Duration,
    /// Its self time over that of all scopes, so that the shares add up to 1.
    pub share: f64,
}

impl EtDump {
    /// Where the time went.
    pub fn summary(&self) -> Summary {
        Summary::of(self)
    }
}

#[derive(Default)]
struct Tally {
    durations: Vec<Duration>,
    total: Duration,
    self_time: Duration,
    /// The end of the last outermost scope of this name, and its run.
    covered: Option<(usize, Duration)>,
}

impl Summary {
    fn of(dump: &EtDump) -> Self {
        let mut tallies = HashMap::<_, Tally>::new();
        for (index, run) in dump.runs().enumerate() {
            let scopes = run.scopes();
            for (self_time, scope) in self_times(&scopes).into_iter().zip(scopes) {
                let (duration, end) = (scope.duration, Some((index, scope.end())));
                let tally = tallies.entry(scope.name).or_default();
                tally.durations.push(duration);
                tally.self_time += self_time;
                if end > tally.covered {
                    tally.total += duration;
                    tally.covered = end;
                }
            }
        }
        let recorded = tallies.values().map(|tally| tally.self_time).sum();
        let stats = tallies.into_iter().map(|(name, tally)| tally.stats(name.into(), recorded));
        let mut scopes: Vec<_> = stats.collect();
        scopes.sort_by(|a, b| b.self_time.cmp(&a.self_time).then_with(|| a.name.cmp(&b.name)));
        Self { scopes, runs: dump.runs().len(), recorded, dropped: dump.dropped() }
    }

    /// All scopes, from the most self time to the least.
    pub fn scopes(&self) -> &[ScopeStats] {
        &self.scopes
    }

    /// The scope with this name.
    pub fn scope(&self, name: &str) -> Option<&ScopeStats> {
        self.scopes.iter().find(|scope| scope.name == name)
    }

    /// One sentence on where the time goes.
    pub fn verdict(&self) -> String {
        if self.recorded.is_zero() {
            return "The profile holds no timed work.".into();
        }
        let others = self.scopes.iter().filter(|scope| scope.name != DATA).take(2);
        let mut parts: Vec<_> =
            others.map(|scope| (scope.share, format!("in `{}`", printable(&scope.name)))).collect();
        if let Some(data) = self.scope(DATA) {
            parts.push((share(data.total, self.recorded), "waiting for data".into()));
        }
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));

        let runs = counted(self.runs as u64, "run");
        let mut sentence = format!("Of {} in {runs}", time(self.recorded));
        for (index, (share, place)) in parts.iter().enumerate() {
            let joint = if index > 0 && index + 1 == parts.len() { " and" } else { "," };
            let verb = if index == 0 { " is spent" } else { "" };
            sentence += &format!("{joint} {}{verb} {place}", percent(*share));
        }
        sentence + "."
    }
}

/// For scopes in the order of [`Run::scopes`](crate::Run::scopes).
fn self_times(scopes: &[TimedScope<'_>]) -> Vec<Duration> {
    let mut times: Vec<_> = scopes.iter().map(|scope| scope.duration).collect();
    let mut enclosing: Vec<usize> = Vec::new();
    for (index, scope) in scopes.iter().enumerate() {
        enclosing.truncate(scope.depth);
        if let Some(&parent) = enclosing.last() {
            times[parent] = times[parent].saturating_sub(scope.duration);
        }
        enclosing.push(index);
    }
    times
}

impl Tally {
    fn stats(mut self, name: String, recorded: Duration) -> ScopeStats {
        self.durations.sort_unstable();
        let count = self.durations.len();
        ScopeStats {
            name,
            count,
            total: self.total,
            self_time: self.self_time,
            mean: self.durations.iter().sum::<Duration>() / count as u32,
            p50: percentile(&self.durations, 50),
            p99: percentile(&self.durations, 99),
            share: share(self.self_time, recorded),
        }
    }
}

fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    let hundredths = (sorted.len() - 1) * percent;
    let (below, above) = (sorted[hundredths / 100], sorted[hundredths.div_ceil(100)]);
    below + (above - below) * (hundredths % 100) as u32 / 100
}

fn share(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole) }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer name pushes only its own row to the right.
        const WIDEST: usize = 60;
        let names: Vec<_> = self.scopes.iter().map(|scope| printable(&scope.name)).collect();
        let width = names.iter().map(|name| name.chars().count()).fold(5, usize::max).min(WIDEST);
        let mut row = |name: &str, cells: [String; 7]| {
            write!(f, "{name:width$}")?;
            cells.iter().try_for_each(|cell| write!(f, " {cell:>9}"))?;
            writeln!(f)
        };
        row("scope", ["count", "total", "self", "mean", "p50", "p99", "share"].map(Into::into))?;
        for (name, scope) in names.iter().zip(&self.scopes) {
            let [total, own, mean, p50, p99] =
                [scope.total, scope.self_time, scope.mean, scope.p50, scope.p99].map(time);
            row(name, [scope.count.to_string(), total, own, mean, p50, p99, percent(scope.share)])?;
        }
        write!(f, "\n{}", self.verdict())?;
        if self.dropped != Dropped::default() {
            let Dropped { tensors, events } = self.dropped;
            let (tensors, events) = (counted(tensors, "tensor"), counted(events, "event"));
            write!(f, "\nThe profiler had no room for {tensors} and {events}.")?;
        }
        Ok(())
    }
}

fn time(duration: Duration) -> String {
    let nanos = duration.as_nanos() as f64;
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|&(unit, _)| nanos >= unit) {
        Some((unit, symbol)) => format!("{:.2} {symbol}", nanos / unit),
        None => format!("{nanos} ns"),
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

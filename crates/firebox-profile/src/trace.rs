//! Chrome's trace event format.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use firebox_core::Result;
use serde::Serialize;

use crate::etdump::{EtDump, TimedScope};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trace<'a> {
    trace_events: Vec<Slice<'a>>,
    display_time_unit: &'static str,
}

/// A "complete" event. Times are in microseconds.
#[derive(Serialize)]
struct Slice<'a> {
    name: Cow<'a, str>,
    ph: char,
    ts: f64,
    dur: f64,
    pid: usize,
    tid: usize,
    args: Args<'a>,
}

#[derive(Serialize)]
struct Args<'a> {
    run: &'a str,
}

impl EtDump {
    /// Writes the scopes as a Chrome trace, which Perfetto opens.
    pub fn write_trace(&self, out: impl Write) -> Result<()> {
        write(self, out)
    }
}

fn write(dump: &EtDump, out: impl Write) -> Result<()> {
    let runs: Vec<_> = dump.runs().map(|run| (run.name(), run.scopes())).collect();
    let starts = runs.iter().filter_map(|(_, scopes)| Some(scopes.first()?.start));
    let origin = starts.min().unwrap_or_default();
    let micros = |time: Duration| time.as_nanos() as f64 / 1e3;

    let mut tracks = Tracks::default();
    let mut trace_events = Vec::new();
    for (run, scopes) in runs {
        let tids = tracks.place_run(&scopes);
        trace_events.extend(scopes.into_iter().zip(tids).map(|(scope, tid)| Slice {
            ts: micros(scope.start - origin),
            dur: micros(scope.duration),
            name: scope.name,
            ph: 'X',
            pid: 1,
            tid,
            args: Args { run },
        }));
    }
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, &Trace { trace_events, display_time_unit: "ns" })
        .map_err(io::Error::from)?;
    Ok(out.flush()?)
}

/// When each track falls free. Perfetto drops a slice that overlaps another of its track without
/// nesting, so such runs and scopes get their own.
#[derive(Default)]
struct Tracks(Vec<Duration>);

impl Tracks {
    const MOST: usize = 256;

    /// The track of each scope.
    fn place_run(&mut self, scopes: &[TimedScope<'_>]) -> Vec<usize> {
        let (Some(first), Some(end)) = (scopes.first(), scopes.iter().map(TimedScope::end).max())
        else {
            return Vec::new();
        };
        let home = self.place(first.start, end);
        let mut open_ends = Vec::new();
        let place = |scope: &TimedScope<'_>| {
            while open_ends.pop_if(|end| *end <= scope.start).is_some() {}
            if open_ends.last().is_some_and(|&end| end < scope.end()) {
                return self.place(scope.start, scope.end());
            }
            open_ends.push(scope.end());
            home
        };
        scopes.iter().map(place).collect()
    }

    /// Takes a track for a stretch of time. They are numbered from 1.
    fn place(&mut self, start: Duration, end: Duration) -> usize {
        let free = self.0.iter().position(|&free| free <= start);
        let track = free.unwrap_or(self.0.len()).min(Self::MOST - 1);
        if track == self.0.len() {
            self.0.push(Duration::ZERO);
        }
        self.0[track] = self.0[track].max(end);
        track + 1
    }
}

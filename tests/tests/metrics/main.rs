//! The metrics against the recorded cases, on every backend, and in a whole run.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

#[cfg(any(feature = "burn", feature = "burn021"))]
mod adapters;
#[allow(dead_code, reason = "only the metrics' own tests count its reads")]
#[path = "../../../crates/firebox-metrics/tests/metrics/device.rs"]
mod device;
mod missing;
mod publishing;
mod runner;

use firebox::{Backend, Host};
use firebox_tests::cases;
use firebox_tests::metric_cases::{self, Case, Replay, Way};

fn recorded() -> Vec<Case> {
    let read = |(file, count): (&str, usize)| {
        let cases = metric_cases::read(&cases("metrics").join(file)).unwrap();
        assert_eq!(cases.len(), count);
        cases
    };
    [("cases.jsonl", 718), ("more.jsonl", 415)].into_iter().flat_map(read).collect()
}

#[track_caller]
fn check(replay: &Replay<impl Backend>, cases: &[Case], ways: &[Way]) {
    let verdicts = cases.iter().map(|case| replay.judge(case, ways));
    let failures = verdicts.filter_map(|verdict| Some(verdict.name + ": " + &verdict.failure?));
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn each_case_holds_straight_merged_restored_and_after_a_reset() {
    check(&Replay::on(Host::new()), &recorded(), &Way::ALL);
}

#[test]
fn each_case_holds_when_reads_are_deferred() {
    check(&Replay::on(device::Device::default()), &recorded(), &Way::ALL);
}

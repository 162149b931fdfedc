//! `tests/fixtures/format-1` holds dumps, rules, a profile and reports of firebox 0.1.0. Every later
//! version must read the files and print all that the reports have, so they are never written
//! again: a new format gets a new fixture beside it.

use std::path::Path;

use firebox_core::{DType, HostTensor};
use firebox_dump::Side;
use firebox_profile::EtDump;

use crate::compare::differences;
use crate::{firebox, read_json};

pub(crate) const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// What `words` print may have gained fields since `report` was stored, but nothing else.
#[track_caller]
fn check_report(words: &str, report: &str) {
    let (stored, mut notes) = (read_json(Path::new(FORMAT_1).join(report)), Vec::new());
    differences(report, &stored, &firebox(FORMAT_1, words.split(' ')).json(), &mut notes);
    assert!(notes.is_empty(), "{}", notes.join("\n"));
}

#[test]
fn dumps_of_format_1_are_still_read() {
    let side = Side::open(Path::new(FORMAT_1).join("target")).unwrap();
    assert_eq!(Vec::from_iter(side.names()), ["ids", "attn/größe", "weight", "new", "scores"]);
    assert_eq!(side.load("ids").unwrap(), vec![1i64, 2].into());
    let halves = HostTensor::from_f64s(DType::BF16, [1, 2], &[0.5, -2.0]).unwrap();
    assert_eq!(side.load("attn/größe").unwrap(), halves);
}

#[test]
fn rules_of_format_1_still_give_their_report() {
    let sides = "--baseline-path baseline --target-path target";
    check_report(&format!("compare {sides} --rules rules.toml --json"), "compare.json");
}

#[test]
fn a_profile_of_format_1_is_still_read_and_gives_its_report() {
    let profile = EtDump::open(Path::new(FORMAT_1).join("profile.etdp"), None).unwrap();
    assert_eq!(Vec::from_iter(profile.runs().map(|run| run.name())), ["step 1", "step 2"]);
    assert_eq!(profile.summary().scope("encoder").unwrap().count, 2);
    let [logged] = &profile.tensors().unwrap()[..] else { panic!("expected one tensor") };
    assert_eq!((&*logged.name, &logged.tensor), ("features", &vec![0.5f32, f32::INFINITY].into()));
    assert_eq!(profile.dropped().tensors, 1);
    check_report("profile profile.etdp --json", "profile.json");
}

//! Files that ExecuTorch wrote, whole and damaged.

use std::fs;
use std::io::sink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firebox_profile::EtDump;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::{json, outline};

const READABLE: [&str; 3] = ["add", "mlp", "mixed"];

fn case(name: &str, file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/etdump").join(name).join(file)
}

fn bytes(name: &str, file: &str) -> Vec<u8> {
    fs::read(case(name, file)).unwrap()
}

fn open(name: &str) -> EtDump {
    EtDump::open(case(name, "run.etdp"), Some(&case(name, "debug.bin"))).unwrap()
}

fn expected(name: &str) -> Value {
    serde_json::from_slice(&bytes(name, "expected.json")).unwrap()
}

#[test]
fn real_files_read_as_executorch_reads_them() {
    for name in READABLE {
        let mut expected = expected(name);
        expected.as_object_mut().unwrap().remove("inspector");
        expected["version"] = 1.into();
        assert_eq!(json(&open(name)), expected, "{name}");
    }
}

#[test]
fn counts_and_totals_are_those_of_the_inspector() {
    for name in READABLE {
        let expected = expected(name);
        let blocks = expected["inspector"].as_array().unwrap();
        let events: Vec<_> = blocks.iter().flat_map(|b| b["events"].as_array().unwrap()).collect();
        let summary = open(name).summary();
        for event in &events {
            let alike = events.iter().filter(|other| other["name"] == event["name"]);
            let nanos = alike.flat_map(|other| other["durations_ns"].as_array().unwrap());
            let nanos: Vec<_> = nanos.map(|nanos| nanos.as_f64().unwrap() as u128).collect();
            let scope = summary.scope(event["name"].as_str().unwrap()).unwrap();
            assert_eq!((scope.count, scope.total.as_nanos()), (nanos.len(), nanos.iter().sum()));
        }
        let shares: f64 = summary.scopes().iter().map(|scope| scope.share).sum();
        assert!((shares - 1.0).abs() < 1e-9);
    }
}

#[test]
fn self_time_leaves_out_what_a_scope_encloses() {
    let dump = open("add");
    let execute = dump.runs().nth(1).unwrap();
    assert_eq!(outline(execute), "Method::execute(OPERATOR_CALL(native_call_add.out))");
    let table = "\
scope                    count     total      self      mean       p50       p99     share
native_call_add.out          1  26.60 µs  26.60 µs  26.60 µs  26.60 µs  26.60 µs     45.2%
Method::init                 1  19.74 µs  19.74 µs  19.74 µs  19.74 µs  19.74 µs     33.6%
OPERATOR_CALL                1  34.24 µs   7.64 µs  34.24 µs  34.24 µs  34.24 µs     13.0%
Program::load_method         1  23.61 µs   3.88 µs  23.61 µs  23.61 µs  23.61 µs      6.6%
Method::execute              1  35.21 µs    972 ns  35.21 µs  35.21 µs  35.21 µs      1.7%

Of 58.83 µs in 2 runs, 45.2% is spent in `native_call_add.out` and 33.6% in `Method::init`.";
    assert_eq!(dump.summary().to_string(), table);
}

#[test]
fn percentiles_interpolate_between_durations() {
    let dump = open("mlp");
    let scopes = dump.runs().flat_map(|run| run.scopes());
    let mut two: Vec<_> =
        scopes.filter(|s| s.name == "Method::execute").map(|s| s.duration).collect();
    two.sort();
    let summary = dump.summary();
    let stats = summary.scope("Method::execute").unwrap();
    assert_eq!((stats.mean, stats.p50), ((two[0] + two[1]) / 2, (two[0] + two[1]) / 2));
    assert!(stats.p99.abs_diff((two[0] + two[1] * 99) / 100) <= Duration::from_nanos(1));
}

#[test]
fn a_trace_has_each_scope_in_microseconds_from_the_first() {
    let mut text = Vec::new();
    open("add").write_trace(&mut text).unwrap();
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.len(), 5);
    let add = serde_json::json!({
        "name": "native_call_add.out", "ph": "X", "ts": 76.845, "dur": 26.599,
        "pid": 1, "tid": 1, "args": { "run": "Execute" },
    });
    assert_eq!(events[4], add);
}

#[test]
fn unnamed_tensors_go_by_their_operator() {
    let tensors = open("mixed").tensors().unwrap();
    let names: Vec<_> = tensors.iter().map(|logged| logged.name.as_str()).collect();
    let split = "native_call_split_with_sizes_copy.out@2";
    assert_eq!(names[1..5], ["DELEGATE_CALL@1", "DELEGATE_CALL@1#1", split, &format!("{split}#1")]);
    assert_eq!(
        names[names.len() - 5..],
        ["output", "output#1", "output#2", "output#3", "output#4"]
    );
    assert_eq!(tensors[0].tensor.shape(), [0, 4]);

    let runs: Vec<_> = open("mlp").tensors().unwrap().iter().map(|logged| logged.run).collect();
    assert!(runs.is_sorted() && runs[0] == 1 && runs.ends_with(&[2]));
}

#[test]
fn a_debug_buffer_is_found_beside_the_events_or_missed_only_when_needed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run.etdp");
    fs::write(&path, bytes("add", "run.etdp")).unwrap();
    let tensors = || EtDump::open(&path, None).unwrap().tensors();
    assert!(tensors().unwrap_err().to_string().contains("no debug buffer was named"));
    assert_eq!(json(&EtDump::open(&path, None).unwrap())["debug_values"], serde_json::json!([]));

    let short = dir.path().join("debug.bin");
    fs::write(&short, [0; 100]).unwrap();
    let cause = "debug.bin: it has 100 bytes, but the logged tensors reach to 128";
    assert!(tensors().unwrap_err().to_string().ends_with(cause));
    assert!(EtDump::open(&path, Some(&short)).unwrap_err().to_string().ends_with(cause));

    fs::write(dir.path().join("run.bin"), bytes("add", "debug.bin")).unwrap();
    assert_eq!(tensors().unwrap(), open("add").tensors().unwrap());
}

#[test]
fn a_file_needs_no_size_prefix() {
    let dump = EtDump::from_bytes(&bytes("mlp", "run.etdp")[4..], Some(&bytes("mlp", "debug.bin")));
    assert_eq!(json(&dump.unwrap()), json(&open("mlp")));
}

#[test]
fn the_file_that_executorch_corrupts_is_refused() {
    let error = EtDump::open(case("corrupt_f16", "run.etdp"), None).unwrap_err().to_string();
    assert!(error.contains("run.etdp: the ETDump is damaged: run_data"), "{error}");
}

#[test]
fn other_formats_and_wrong_lengths_are_named() {
    let whole = bytes("add", "run.etdp");
    let refusal = |bytes: &[u8]| EtDump::from_bytes(bytes, None).unwrap_err().to_string();
    assert_eq!(refusal(b""), "this is no ETDump: the file is empty");
    assert_eq!(
        refusal(b"{\"traceEvents\": []}"),
        "this is no ETDump: the identifier `ED00` is missing"
    );
    assert!(refusal(&[&whole[..], &[0]].concat()).ends_with("past its end at byte 816"));
    for len in 12..whole.len() {
        assert!(refusal(&whole[..len]).ends_with(&format!("cut short, at {len} of 816 bytes")));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_gives_an_error_or_a_usable_profile(
        damage in prop::collection::vec((any::<Index>(), prop_oneof![Just(0xff), any::<u8>()], 1..9usize), 1..3),
    ) {
        let mut file = bytes("mixed", "run.etdp");
        for (place, byte, len) in damage {
            let start = place.index(file.len() - len);
            file[start..start + len].fill(byte);
        }
        if let Ok(dump) = EtDump::from_bytes(&file, Some(&bytes("mixed", "debug.bin"))) {
            prop_assert!(dump.summary().to_string().starts_with("scope"));
            prop_assert!(dump.write_trace(sink()).is_ok());
            prop_assert_eq!(dump.write_json(sink()).is_ok(), dump.tensors().is_ok());
        }
    }
}

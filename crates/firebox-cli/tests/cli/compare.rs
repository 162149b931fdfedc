//! `firebox compare`, as a user calls it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::{Host, HostTensor};
use firebox_dump::{DumpConfig, Dumper};
use firebox_profile::{Options, Profiler, log_tensor};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Answer, cases, firebox, read_json};

/// What the cases say of storage and of SGLang's internals, which the report does not.
const UNREPORTED: &[&str] = &[
    "options",
    "strides",
    "storage_offset",
    "as_float32",
    "finite_only",
    "non_finite_match",
    "old_script_crosses",
];

/// Compares two paths in `dir`.
fn compare_paths(dir: &Path, [baseline, target]: [&str; 2], flags: &[impl AsRef<OsStr>]) -> Answer {
    let words = ["compare", "--baseline-path", baseline, "--target-path", target].map(OsStr::new);
    firebox(dir, words.into_iter().chain(flags.iter().map(AsRef::as_ref)))
}

fn compare(dir: impl AsRef<Path>, flags: &[&str]) -> Answer {
    compare_paths(dir.as_ref(), ["baseline", "target"], flags)
}

/// A baseline and a target that dump one of these numbers as `x` in each step.
fn runs(baseline: &[f32], target: &[f32]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (side, values) in [("baseline", baseline), ("target", target)] {
        let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.path().join(side))).unwrap();
        dumper.prepare().unwrap();
        for &value in values {
            dumper.dump("x", value).unwrap();
            dumper.step();
        }
    }
    dir
}

/// Profiles two runs of `<side>/profile.etdp`. The second run's `scores` are `last`.
fn write_profile(dir: &Path, side: &str, buffer: &str, last: f32) {
    let host = Host::new();
    let profiler = Profiler::new(&host, Options::new());
    for scores in [1.0, last] {
        let step = || {
            log_tensor(&host, "input", vec![1.0f32, 2.0]);
            log_tensor(&host, "scores", vec![scores]);
        };
        profiler.run("step", step).unwrap();
    }
    profiler.write(dir.join(side).join("profile.etdp"), dir.join(side).join(buffer)).unwrap();
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|child| child.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// Notes where `found` lacks something that `expected` has.
pub(crate) fn differences(path: &str, expected: &Value, found: &Value, notes: &mut Vec<String>) {
    match (expected, found) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields.iter().filter(|(key, _)| !UNREPORTED.contains(&&***key)) {
                differences(&format!("{path}.{key}"), field, &found[key], notes);
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (at, (item, other)) in items.iter().zip(others).enumerate() {
                differences(&format!("{path}[{at}]"), item, other, notes);
            }
        }
        _ => {
            let numbers = expected.as_f64().zip(found.as_f64());
            let is_close = numbers.is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a.abs() + 1e-14);
            if expected != found && !is_close {
                notes.push(format!("{path} is {found}, not {expected}"));
            }
        }
    }
}

fn check_case(dir: &Path, notes: &mut Vec<String>) {
    let expected = read_json(dir.join("expected.json"));
    let mut flags = Vec::from(["--rules=sglang", "--json", "--statistics"].map(String::from));
    for (option, value) in expected["options"].as_object().unwrap() {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        flags.extend((!value.is_null()).then(|| format!("--{}={text}", option.replace('_', "-"))));
    }
    let answer = compare_paths(dir, ["baseline", "target"], &flags);
    let name = dir.display().to_string();
    differences(&name, &expected, &answer.json(), notes);
    let code = i32::from(expected["summary"]["fail"] != 0);
    differences(&format!("{name}: the exit code"), &json!(code), &json!(answer.code), notes);
}

#[test]
fn every_recorded_case_holds() {
    let more = std::env::var_os("FIREBOX_DUMP_CASES").map(PathBuf::from);
    let mut notes = Vec::new();
    for folder in [cases("dumps")].into_iter().chain(more) {
        let children = fs::read_dir(folder).unwrap().map(|child| child.unwrap().path());
        let dirs: Vec<_> = children.filter(|path| path.is_dir()).collect();
        assert!(dirs.len() >= 30);
        dirs.iter().for_each(|dir| check_case(dir, &mut notes));
    }
    assert!(notes.is_empty(), "{}", notes.join("\n"));
}

#[test]
fn saved_objects_that_differ_do_not_match() {
    for (file, failing) in [
        ("namedtuple.pt", &["out.0", "out.1"][..]),
        ("dataclass.pt", &["out.logits"]),
        ("module.pt", &["model.weight"]),
        ("numpy_in_dict.pt", &["out"]),
        ("checkpoint_epoch_0010.pt", &["w"]),
        ("step=100.ckpt", &["state_dict.w"]),
    ] {
        let [baseline, target] =
            [format!("baseline/{file}"), format!("target/{}", file.replace("=100", "=200"))];
        for rules in ["--rules=default", "--rules=sglang"] {
            let answer = compare_paths(&cases("objects"), [&baseline, &target], &["--json", rules]);
            let report = answer.json();
            let rows = report["tensors"].as_array().unwrap().iter();
            let failed = rows.filter(|row| row["status"] == "fail").map(|row| &row["name"]);
            assert_eq!(Vec::from_iter(failed), failing, "{file}");
            assert_eq!((answer.code, &report["verdict"]), (1, &json!("mismatch")), "{file}");
            assert_eq!(report["summary"]["skip"], 0, "{file}");
        }
    }
    let summary = &compare(cases("objects"), &["--json"]).json()["summary"];
    assert_eq!(summary, &json!({ "pass": 5, "fail": 7, "skip": 0 }));
}

#[test]
fn the_default_rules_correct_sglangs_verdicts() {
    let counts = |case| {
        let summary = &compare(cases("dumps").join(case), &["--json"]).json()["summary"];
        ["pass", "fail"].map(|status| summary[status].as_u64().unwrap())
    };
    assert_eq!(counts("ints_and_bool"), [3, 4]);
    assert_eq!(counts("non_finite"), [1, 4]);
    assert_eq!(counts("leading_ones"), [4, 0]);
    assert_eq!(counts("float8"), [2, 0]);
}

#[test]
fn the_text_leads_with_the_layer_that_diverged() {
    let answer = compare(cases("dumps").join("diverging_layer"), &[]);
    let headline = answer.out.lines().next().unwrap();
    assert!(headline.starts_with("First divergence: ") && headline.contains("layer_id=2"));
    assert_eq!((answer.code, &*answer.err), (1, ""));
}

#[test]
fn the_exit_code_tells_a_match_from_a_mismatch_from_nothing() {
    assert_eq!(compare(runs(&[1.0], &[1.0]), &[]).code, 0);
    assert_eq!(compare(runs(&[1.0], &[1.01]), &[]).code, 1);
    assert_eq!(compare(runs(&[1.0], &[1.01]), &["--diff-threshold", "1e-3"]).code, 0);
    assert_eq!(compare(runs(&[1.0, 2.0], &[1.0]), &[]).code, 0);
    assert_eq!(compare(runs(&[1.0, 2.0], &[1.0]), &["--strict"]).code, 1);
    for (dir, flags, why) in [
        (runs(&[], &[1.0]), &[][..], "the baseline has no tensors"),
        (runs(&[1.0], &[]), &[], "the target has no tensors"),
        (runs(&[1.0], &[1.0]), &["--filter", "^y"], "within the steps and the filter"),
        (runs(&[1.0], &[1.0]), &["--baseline-start-id", "1"], "name, step, rank and tags"),
    ] {
        let answer = compare(dir, flags);
        assert!(answer.code == 2 && answer.out.contains(why), "{answer:?}");
    }
}

#[test]
fn both_spellings_of_the_steps_mean_what_they_do_in_sglang() {
    let dir = runs(&[0.0, 1.0, 2.0, 3.0], &[0.0, 1.0, 2.0, 3.0]);
    let paired = |flags: &str| {
        let report = compare(&dir, &Vec::from_iter(flags.split(' ').chain(["--json"]))).json();
        let pair = |row: &Value| format!("{}:{}", row["step"], row["baseline_at_max"]);
        Vec::from_iter(report["tensors"].as_array().unwrap().iter().map(pair))
    };
    assert_eq!(paired("--start-step 1 --end-step 2"), ["1:1.0", "2:2.0"]);
    assert_eq!(paired("--start-id 1 --end-id 2"), ["1:0.0", "2:1.0"]);
    assert_eq!(paired("--start-id 3 --baseline-start-id 1"), ["3:1.0"]);
    assert_eq!(paired("--start-step 3 --baseline-start-step 2"), ["3:2.0"]);
}

/// The end-to-end scenario of SGLang's own tests, from our dumper to our program.
#[test]
fn two_steps_with_a_little_noise_pass_sglangs_threshold_but_not_ours() {
    let dir = tempfile::tempdir().unwrap();
    for (side, noise) in [("baseline", 0.0), ("target", 0.01)] {
        let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.path().join(side))).unwrap();
        for (name, factor) in [("tensor_a", 1.0), ("tensor_b", 2.0)] {
            let value = |at: u8| factor * (f32::from(at).sin() + noise * f32::from(at).cos());
            dumper.dump(name, Vec::from_iter((0..100).map(value))).unwrap();
            dumper.step();
        }
    }
    let flags = "--start-id 0 --end-id 1 --baseline-start-id 0 --diff-threshold 1e-3 --json";
    let answer = compare(&dir, &Vec::from_iter(flags.split(' ')));
    assert_eq!(answer.json()["summary"], json!({ "pass": 2, "fail": 0, "skip": 0 }));
    assert_eq!(compare(&dir, &["--json"]).json()["first_divergence"]["name"], "tensor_a");
}

#[test]
fn a_rules_file_is_applied() {
    let dir = runs(&[1.0], &[1.5]);
    fs::write(dir.path().join("port.toml"), "[[tensor]]\nname = 'x'\nfloor = 0.5").unwrap();
    assert_eq!(compare(&dir, &["--rules", "port.toml"]).code, 0);
}

#[test]
fn suggested_rules_make_a_renamed_and_transposed_port_match() {
    let dir = tempfile::tempdir().unwrap();
    for (side, name, shape, values) in [
        ("baseline", "fc.weight", [2, 3], vec![1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0]),
        ("target", "linear.weight", [3, 2], vec![1.0, 4.0, 2.0, 5.0, 3.0, 6.0]),
    ] {
        let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.path().join(side))).unwrap();
        dumper.dump(name, HostTensor::new(shape, values).unwrap()).unwrap();
    }
    assert_eq!(compare(&dir, &[]).code, 2);

    let draft = compare(&dir, &["--suggest-rules"]);
    assert_eq!((draft.code, &*draft.err), (0, ""));
    fs::write(dir.path().join("port.toml"), draft.out).unwrap();
    assert_eq!(compare(&dir, &["--rules", "port.toml", "--strict"]).code, 0);
    compare(&dir, &["--suggest-rules", "--json"]).assert_refused("cannot be used with");
}

#[test]
fn a_wrong_call_names_its_cause() {
    let dir = runs(&[1.0], &[1.0]);
    fs::write(dir.path().join("typo.toml"), "treshold = 1").unwrap();
    for (flags, why) in [
        (["--rules", "sglnag"], "`default`, `sglang` or a TOML file"),
        (["--rules", "typo.toml"], "unknown field `treshold`"),
        (["--filter", "("], "not a regular expression"),
        (["--diff-threshold", "-1e-3"], "zero or more"),
        (["--diff-threshold", "nan"], "zero or more"),
        (["--start-id=2", "--end-id=1"], "the first step, 2, is after the last, 1"),
        (["--start-id=2", "--start-step=2"], "cannot be used with"),
        (["--start-id", "-1"], "invalid value"),
        (["--target-debug-buffer", "typo.toml"], "target is no profile"),
        (["--html", "absent/page.html"], "cannot write absent/page.html"),
    ] {
        compare(&dir, &flags).assert_refused(why);
    }
    compare_paths(dir.path(), ["absent", "target"], &["--json"])
        .assert_refused("the baseline: cannot read absent");
}

#[test]
fn the_page_is_written_beside_the_json() {
    let dir = runs(&[1.0], &[2.0]);
    fs::write(dir.path().join("page.html"), "an older page").unwrap();
    assert_eq!(compare(&dir, &["--html", "page.html", "--json"]).json()["verdict"], "mismatch");
    let page = fs::read_to_string(dir.path().join("page.html")).unwrap();
    assert!(page.contains("<h1>First divergence: x at step 0") && page.contains("<svg"));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 3);
}

#[cfg(unix)]
#[test]
fn the_page_never_goes_into_an_input() {
    use std::os::unix::fs::symlink;

    let dir = runs(&[1.0], &[2.0]);
    let at = |path: &str| dir.path().join(path);
    fs::write(at("rules.toml"), "").unwrap();
    fs::write(at("elsewhere"), "linked into the target").unwrap();
    symlink(at("elsewhere"), at("target/link")).unwrap();
    symlink(at("target"), at("alias")).unwrap();
    symlink(at("target/new.html"), at("dangling.html")).unwrap();
    let before = contents(&at("target"));
    fs::hard_link(before.keys().last().unwrap(), at("twin.html")).unwrap();

    for page in ["target/a", "baseline/../target/a", "alias/a", "elsewhere", "rules.toml"] {
        compare(&dir, &["--rules", "rules.toml", "--html", page]).assert_refused("into the input");
    }
    for page in ["dangling.html", "twin.html"] {
        assert_eq!(compare(&dir, &["--html", page]).code, 1);
    }
    assert_eq!(contents(&at("target")), before);
}

#[test]
fn profiles_are_compared_run_by_run() {
    let dir = tempfile::tempdir().unwrap();
    write_profile(dir.path(), "baseline", "profile.bin", 2.0);
    write_profile(dir.path(), "target", "profile.bin", 3.0);
    fs::rename(dir.path().join("target/profile.etdp"), dir.path().join("target/profile.pt"))
        .unwrap();
    let sides = ["baseline", "target/profile.pt"];
    let report = compare_paths(dir.path(), sides, &["--json"]).json();
    assert_eq!(report["summary"], json!({ "pass": 3, "fail": 1, "skip": 0 }));
    let first = &report["first_divergence"];
    assert_eq!([&first["name"], &first["step"]], [&json!("scores"), &json!(1)]);
    compare_paths(dir.path(), sides, &["--html", "target/profile.bin"])
        .assert_refused("into the input");
}

#[test]
fn a_debug_buffer_that_lies_elsewhere_is_named() {
    let dir = tempfile::tempdir().unwrap();
    write_profile(dir.path(), "baseline", "../one", 2.0);
    write_profile(dir.path(), "target", "../other", 3.0);
    compare(&dir, &[]).assert_refused("no debug buffer");
    let with = |target| compare(&dir, &["--baseline-debug-buffer=one", target]).code;
    assert_eq!(with("--target-debug-buffer=other"), 1);
    assert_eq!(with("--target-debug-buffer=one"), 0);
}

#[test]
fn executorchs_profiles_are_inputs_too() {
    let itself = |case| compare_paths(&cases("etdump"), [case, case], &["--strict"]);
    assert_eq!(itself("mlp/run.etdp").code, 0);
    itself("corrupt_f16/run.etdp").assert_refused("damaged");
}

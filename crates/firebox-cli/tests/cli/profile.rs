//! `firebox profile`, on the files that ExecuTorch wrote.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use crate::{Answer, cases, firebox, read_json};

fn case(name: &str) -> PathBuf {
    cases("etdump").join(name)
}

/// A folder with some files of the case `add`.
fn copy_of(files: &[&str]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for file in files {
        fs::copy(case("add").join(file), dir.path().join(file)).unwrap();
    }
    dir
}

/// `firebox profile <words>` in `dir`.
fn profile(dir: impl AsRef<Path>, words: &str) -> Answer {
    firebox(dir, ["profile"].into_iter().chain(words.split(' ')))
}

#[test]
fn real_files_print_as_executorch_reads_them() {
    for dir in ["add", "mlp", "mixed"].map(case) {
        let all = read_json(dir.join("expected.json"));
        let expected =
            json!({"version": 1, "etdump": all["etdump"], "debug_values": all["debug_values"]});
        for words in ["run.etdp --json --debug-buffer debug.bin", "run.etdp --json"] {
            let answer = profile(&dir, words);
            assert_eq!((answer.code, &*answer.err), (0, ""));
            assert_eq!(answer.json(), expected, "{}", dir.display());
        }
    }
}

#[test]
fn a_folder_stands_for_the_profile_in_it() {
    let dir = copy_of(&["run.etdp", "debug.bin"]);
    profile(&dir, ".").assert_refused("profile.etdp");
    fs::rename(dir.path().join("run.etdp"), dir.path().join("profile.etdp")).unwrap();
    assert_eq!(profile(&dir, ". --json").json(), profile(case("add"), "run.etdp --json").json());
}

#[test]
fn the_file_that_executorch_corrupts_is_refused() {
    for words in ["run.etdp", "run.etdp --json --debug-buffer debug.bin"] {
        profile(case("corrupt_f16"), words).assert_refused("run.etdp: the ETDump is damaged");
    }
}

#[test]
fn the_table_has_each_statistic_and_ends_with_a_sentence() {
    let Answer { code, out, .. } = profile(case("mlp"), "run.etdp");
    let header = Vec::from_iter(out.lines().next().unwrap().split_whitespace());
    assert_eq!(header, ["scope", "count", "total", "self", "mean", "p50", "p99", "share"]);
    assert!(code == 0 && out.contains("\nMethod::execute "), "{out}");
    assert!(out.lines().last().unwrap().contains("% is spent in `"), "{out}");
}

#[test]
fn values_that_lack_their_debug_buffer_are_missed_with_a_warning() {
    let dir = copy_of(&["run.etdp"]);
    let answer = profile(&dir, "run.etdp --json");
    assert_eq!((answer.code, &answer.json()["debug_values"]), (0, &json!([])));
    assert!(
        answer.err.starts_with("warning: ") && answer.err.contains("no debug buffer"),
        "{answer:?}"
    );
}

#[test]
fn a_trace_is_written_beside_either_output() {
    let dir = copy_of(&["run.etdp", "debug.bin"]);
    for words in ["run.etdp", "run.etdp --json"] {
        assert_eq!(profile(&dir, &format!("{words} --trace t.json")), profile(&dir, words));
        let trace = read_json(dir.path().join("t.json"));
        assert_eq!(trace["traceEvents"][0]["name"], "Program::load_method");
    }
}

#[test]
fn wrong_files_are_named_and_none_is_harmed() {
    let files = ["run.etdp", "debug.bin"];
    let dir = copy_of(&files);
    fs::write(dir.path().join("short.bin"), [0; 3]).unwrap();
    for (words, cause) in [
        ("absent.etdp", "cannot read absent.etdp"),
        (".", "cannot read ."),
        ("debug.bin", "debug.bin: this is no ETDump"),
        ("run.etdp --debug-buffer absent.bin", "the debug buffer absent.bin"),
        ("run.etdp --json --debug-buffer short.bin", "short.bin: it has 3 bytes"),
        ("run.etdp --json --debug-buffer run.etdp", "cannot hold both"),
        ("run.etdp --trace absent/t.json", "cannot write absent/t.json"),
        ("run.etdp --trace ./run.etdp", "would replace a file of the profile"),
        ("run.etdp --trace debug.bin", "would replace a file of the profile"),
    ] {
        profile(&dir, words).assert_refused(cause);
    }
    for file in files {
        let read = |dir: &Path| fs::read(dir.join(file)).unwrap();
        assert_eq!(read(dir.path()), read(&case("add")));
    }
}

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{listing, write, write_events};

/// The last, the least and the greatest `loss`, and the warnings.
fn loss(run: &Value) -> (Value, String) {
    let loss = &run["metrics"]["loss"];
    (json!([loss["last"], loss["min"], loss["max"]]), run["warnings"].to_string())
}

#[track_caller]
fn check(name: &str, content: impl AsRef<[u8]>, expected: &Value, warning: &str) {
    let root = tempdir().unwrap();
    write(&root, &format!("a/{name}"), content);
    write(&root, "b/metrics.csv", "loss,step\n7,1\n");
    let runs = listing(&root);
    let (found, warnings) = loss(&runs[0]);
    assert!(found == *expected && warnings.contains(warning), "{found}, {warnings}");
    assert_eq!(loss(&runs[1]), (json!([7.0, 7.0, 7.0]), "[]".into()));
}

#[test]
fn a_table_as_people_save_it_reads_the_same_and_half_a_row_is_normal() {
    let expected = json!([0.5, 0.25, 2.0]);
    for table in [
        "loss,step\r\n2.0,1\r\n,2\r\n0.25,3\r\nnan,4\r\n0.5,5\r\n9",
        "\u{feff}\"Step\", loss\n\n1,\"2\"\n,\n2, 2.5e-1\n3,0.5\n4,0.",
    ] {
        check("metrics.csv", table, &expected, "[]");
    }
    let lines =
        "{\"step\":1,\"loss\":2}\n{\"step\":2,\"loss\":0.25}\n{\"step\":3,\"loss\":0.5}\n{\"st";
    check("metrics.jsonl", lines, &expected, "[]");
    check(
        "metrics.jsonl",
        "{\"step\":1,\"loss\":\"-Infinity\"}\n",
        &json!(vec!["-Infinity"; 3]),
        "[]",
    );
}

#[test]
fn half_a_first_line_is_normal_too() {
    let none = json!([null, null, null]);
    check("metrics.csv", "loss,step\r", &none, "[]");
    check("metrics.jsonl", "{\"step\":1,\"lo", &none, "[]");
}

#[test]
fn damage_is_a_warning_for_that_run_alone() {
    let (none, ones) = (json!([null, null, null]), json!([1.0, 1.0, 1.0]));
    check("metrics.csv", "loss;step\n0,5;1\n", &none, "with commas between the columns");
    check("metrics.csv", "loss,step\r1,1\r", &none, "lines must end with LF or CRLF");
    check("metrics.csv", [0xff, 0xfe, b'\n', 0], &none, "it must be UTF-8");
    check("metrics.csv", "loss,step\n2\n1,1\n", &ones, "row 2 has no step, or not 2 cells");
    check("metrics.csv", "loss,step\n1,1\nlow,2\n", &ones, "`loss` in row 3 is no number");
    check("metrics.jsonl", "{\n{\"step\":1,\"loss\":1}\n", &ones, "line 1 is no JSON object");
    check("events.out.tfevents.1", [7; 99], &none, "damaged at byte 0");
}

#[test]
fn an_event_file_is_read_up_to_a_cut_or_a_flipped_bit() {
    let root = tempdir().unwrap();
    let whole =
        fs::read(write_events(&root, "events.out.tfevents.1", &[(1, 1.0), (2, 2.0)])).unwrap();
    for at in whole.len() / 2..whole.len() {
        check("events.out.tfevents.1", &whole[..at], &json!([1.0, 1.0, 1.0]), "[]");
        let mut flipped = whole.clone();
        flipped[at] ^= 0x40;
        check("events.out.tfevents.1", flipped, &json!([1.0, 1.0, 1.0]), "is damaged at byte 42");
    }
}

#[test]
fn a_later_event_file_replaces_the_steps_that_it_repeats() {
    let root = tempdir().unwrap();
    write_events(&root, "events.out.tfevents.1", &[(1, 3.0), (2, 9.0), (3, 0.0)]);
    write_events(&root, "events.out.tfevents.2", &[(2, 1.0), (2, 2.0)]);
    assert_eq!(loss(&listing(&root)[0]).0, json!([2.0, 1.0, 3.0]));
}

#[test]
fn hyperparams_keep_their_types_whatever_python_has_added() {
    let root = tempdir().unwrap();
    let bomb = String::from_iter(
        (1..30).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9))),
    );
    let yaml = "\u{feff}rate: 1.0e-05\r\nseed: 18446744073709551615\nname: '12'\nl0: &l0 [1, true, null]\nsame: *l0\n\
                model: !!python/object:a.B\n  shape: !!python/tuple\n  - 3\n";
    write(&root, "a/hparams.yaml", yaml.to_owned() + &bomb);
    write(&root, "b/hparams.yaml", "a: [");
    ["a", "b"].iter().for_each(|run| write(&root, &format!("{run}/metrics.csv"), "step\n"));
    let runs = listing(&root);
    let found =
        ["rate", "seed", "name", "same", "model/shape"].map(|name| &runs[0]["hparams"][name]);
    assert_eq!(json!(found), json!([1e-5, u64::MAX, "12", [1, true, null], [3]]));
    assert!(runs[1]["warnings"][0].as_str().unwrap().contains("hparams.yaml"));
}

#[test]
fn a_small_file_of_hyperparams_cannot_unfold_into_a_huge_one() {
    let run_with = |name: &str, content: String| {
        let root = tempdir().unwrap();
        write(&root, "metrics.csv", "step\n");
        write(&root, name, content);
        listing(&root).remove(0)
    };
    for (name, content) in [
        ("hparams.yaml", format!("{}a{}", "{? ".repeat(60), " : 1}".repeat(60))),
        ("hparams.json", format!(r#"{{"{}": {{"a": 1, "b": 2}}}}"#, "n".repeat(2000))),
    ] {
        let warnings = run_with(name, content)["warnings"].to_string();
        assert!(warnings.contains("a name of over 1024 bytes"), "{warnings}");
    }
    let run = run_with("hparams.yaml", format!("a: &a 1\nb: [{}]", "*a, ".repeat(10_001)));
    assert_eq!(run["hparams"]["b"].as_array().unwrap()[9_999..], [json!(1), json!("…")]);
}

#[test]
fn stored_runs_open() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let first_release = &listing(crates.join("firebox-checkpoint/tests/fixtures/format-1"))[0];
    assert_eq!(json!([first_release["status"], first_release["step"]]), json!(["finished", 500]));
    let with_status = &listing(crates.join("firebox-runs/tests/fixtures/status-1"))[0];
    let found = ["status", "reason", "step", "warnings"].map(|field| &with_status[field]);
    assert_eq!(json!(found), json!(["stopped early", "that will do", 25, []]));
}

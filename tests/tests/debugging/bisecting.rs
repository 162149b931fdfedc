use std::fs;

use firebox_tests::programs::{Answer, built};
use serde_json::{Value, json};

use crate::{PLANTED, Place};

/// Trains `a` with `both` and `b` with `fault` too, and bisects them with their commands.
#[track_caller]
fn bisect(both: &str, fault: &str) -> (Place, Value) {
    let (place, settings) =
        (Place::new(), [format!("out=a {both}"), format!("out=b {both} {fault}")]);
    let mut bisect = place.command(built("firebox"), "bisect a b/checkpoints --json");
    for (flag, settings) in ["--command-a", "--command-b"].into_iter().zip(settings) {
        place.train(&settings).assert(0, &[]);
        bisect.args([flag, &format!("'{PLANTED}' {settings}")]);
    }
    let found = Answer::of(&mut bisect).assert(1, &[]).json();
    assert_eq!((&found["version"], &found["is_first"]), (&json!(1), &json!(true)));
    (place, found)
}

fn gist(found: &Value) -> Value {
    json!([found["iteration"], found["what"], found["ranks"], found["tensor"]["name"]])
}

#[test]
fn one_changed_pixel_is_traced_to_the_data() {
    let (place, found) = bisect("", "fault=pixel");
    assert_eq!(gist(&found), json!([place.first_with("a", 17).0, "data", [], "batch__input"]));
    let difference = json!({ "name": "fault", "a": "none", "b": "pixel" });
    assert!(found["differences"].as_array().unwrap().contains(&difference), "{found:#}");
}

#[test]
fn another_learning_rate_is_traced_to_its_first_update() {
    let (_, found) = bisect("", "fault=rate");
    assert_eq!(gist(&found), json!([10, "weights", [], "updated__first.bias"]));
}

#[test]
fn a_fault_on_one_rank_of_two_is_traced_to_that_rank() {
    let (_, found) = bisect("shared=true", "fault=gradient");
    assert_eq!(gist(&found), json!([7, "gradients", [1], "grad__middle"]));
    assert_eq!(found["tensor"]["rank"], 1);
}

#[cfg(unix)]
#[test]
fn the_commands_that_it_prints_find_the_tensor() {
    let (place, _) = bisect("", "fault=pixel");
    let answer = place.firebox("bisect a b");
    answer.assert(1, &["The runs part at iteration", "fault: none | pixel"]);
    let commands = answer.out.lines().filter_map(|line| line.strip_prefix("  firebox "));
    let script = Vec::from_iter(commands.map(|words| format!("\"$0\" {words}"))).join(" && ");
    let answer = Answer::of(place.command("sh", "-c").arg(script).arg(built("firebox")));
    answer.assert(1, &["Exact", "batch__input"]);
}

#[test]
fn other_backends_and_ranks_are_compared_within_a_tolerance() {
    let place = Place::new();
    place.train("out=a backend=flex").assert(0, &[]);
    place.train("out=twin backend=flex").assert(0, &[]);
    place.firebox("bisect a twin").assert(0, &["agree in iterations 1 to 20", "the same bits"]);
    let mut others = vec![("shared=true", "ranks: 1 | 2")];
    others.extend(
        cfg!(feature = "ndarray").then_some(("backend=ndarray", "backend: flex | ndarray")),
    );
    for (settings, difference) in others {
        place.train(&format!("out=b {settings}")).assert(0, &[]);
        place.firebox("bisect a b").assert(0, &["within a tolerance of 0.001", difference]);
        place.train(&format!("out=c {settings} fault=rate")).assert(0, &[]);
        place
            .firebox("bisect a c --tolerance 1e-5")
            .assert(1, &["at iteration 10, in the weights"]);
        ["b", "c"].into_iter().for_each(|run| fs::remove_dir_all(place.path(run)).unwrap());
    }
}

#[test]
fn a_journal_that_is_missing_cut_or_damaged_cannot_tell() {
    let place = Place::new();
    for settings in ["out=a", "out=b", "out=c no_journal=true", "out=d fault=rate"] {
        place.train(settings).assert(0, &[]);
    }
    place.firebox("bisect a c").assert(2, &["has no journal"]);
    let path = place.path("a/checkpoints/journal.jsonl");
    let whole = fs::read_to_string(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 4]).unwrap();
    place.firebox("bisect a b").assert(2, &["Cannot tell", "journal.jsonl is cut"]);
    fs::write(&path, whole.replace("\"iteration\":10,", "\"iteration\":19,")).unwrap();
    place.firebox("bisect a b").assert(2, &["Cannot tell", "is damaged in line 11, and 1 more"]);
    place.firebox("bisect a d").assert(1, &["part at or before iteration 11"]);
}

use std::fs;

use firebox::checkpoint::Saved;
use firebox::dump::{Comparator, Rules, Side, Status};
use firebox_tests::programs::{Answer, files};

use crate::{PLANTED, Place};

fn names(place: &Place, dir: &str) -> Vec<String> {
    Side::open(place.path(dir)).unwrap().names().map(Into::into).collect()
}

/// Everything that the original run has dumped of `iteration` must be in the replay's, to the bit.
#[track_caller]
fn check_against_own_dumps(settings: &str, iteration: u64, phrases: &[&str]) {
    let (place, settings) = (Place::new(), format!("out=run {settings}"));
    Answer::of(place.command(PLANTED, &settings).env("FIREBOX_DUMP_DIR", "run/all")).assert(0, &[]);
    let before = files(&place.path("run"));
    place.replay(&format!("run --iteration {iteration} --dump one"), &settings).assert(0, phrases);
    assert!(files(&place.path("run")) == before, "the replay has changed the run");

    let [all, one] = ["run/all", "one"].map(|dir| Side::open(place.path(dir)).unwrap());
    let exactly = Comparator::new().rules(Rules::default().threshold(0.0));
    let report = exactly.steps(iteration - 1..iteration).compare(&all, &one).unwrap();
    report.assert_match();
    assert!(report.count(Status::Pass) >= 7 && report.only_in_baseline().count() == 0, "{report}");
}

#[test]
fn a_replay_in_mid_epoch_and_mid_group_has_the_bits_of_the_original() {
    let from = "Replayed iterations 9 to 11 from the checkpoint of iteration 8.\nExact";
    check_against_own_dumps("", 11, &[from, "Iteration 11 is batch 1 of epoch 3."]);
    check_against_own_dumps("", 9, &["Exact"]);
    check_against_own_dumps("shared=true", 13, &["Exact", "samples of rank 1:"]);
    check_against_own_dumps("no_journal=true", 13, &["Not checked", "the run has no journal"]);
}

#[test]
fn an_update_at_the_end_of_an_epoch_or_of_the_run_belongs_to_its_iteration() {
    check_against_own_dumps("", 10, &["Exact"]);
    check_against_own_dumps("shared=true", 20, &["Exact"]);
}

#[test]
fn each_layer_dumps_its_output_and_gradient_once_and_in_order() {
    let layers = ["first", "activation", "middle", "dropout", "last"];
    let forward =
        ["batch__input", "first", "activation", "middle", "own", "dropout", "last", "loss"];
    let backward = layers.iter().rev().map(|layer| format!("grad__{layer}"));
    let expected = Vec::from_iter(forward.map(String::from).into_iter().chain(backward));
    let place = Place::new();
    let mut variants = vec![("flex", "backend=flex"), ("again", "backend=flex recomputed=true")];
    variants.extend(cfg!(feature = "ndarray").then_some(("ndarray", "backend=ndarray")));
    for (run, settings) in variants {
        let settings = format!("out={run} {settings}");
        place.train(&settings).assert(0, &[]);
        place
            .replay(&format!("{run} --iteration 2 --dump {run}.dumps"), &settings)
            .assert(0, &["Exact"]);
        let mut names = names(&place, &format!("{run}.dumps"));
        names.retain(|name| !name.contains("param__") && !name.starts_with("updated__"));
        assert_eq!(names, expected);
        let compare =
            format!("compare --strict --baseline-path flex.dumps --target-path {run}.dumps");
        place.firebox(&compare).assert(0, &[]);
    }
}

#[test]
fn the_gradient_of_an_output_is_that_of_the_loss() {
    let place = Place::new();
    place.train("out=run").assert(0, &[]);
    place.replay("run --iteration 1 --dump dumps", "out=run").assert(0, &[]);
    let values = |name: &str| {
        let ending = format!("___name={name}.safetensors");
        let path = files(&place.path("dumps"))
            .into_keys()
            .find(|p| p.to_string_lossy().ends_with(&ending));
        firebox::dump::load_tensor(path.unwrap()).unwrap().to_f64s()
    };
    // The loss is a mean of 8 squares, so each gradient is a quarter of its error.
    let gradients = values("grad__last");
    let squares: f64 = gradients.iter().map(|gradient| (4.0 * gradient).powi(2)).sum();
    assert!((squares / 8.0 / values("loss")[0] - 1.0).abs() < 1e-5);
    assert!((gradients.iter().sum::<f64>() - values("grad__param__last.bias")[0]).abs() < 1e-5);
}

#[test]
fn looking_at_the_layers_does_not_pass_for_a_changed_program() {
    let (place, settings) = (Place::new(), "out=run branches=true");
    place.train(settings).assert(0, &[]);
    place.replay("run --iteration 7", settings).assert(0, &["Exact"]);
}

#[test]
fn without_a_checkpoint_it_begins_at_the_beginning() {
    let place = Place::new();
    place.train("out=run").assert(0, &[]);
    let checkpoints = Saved::list(place.path("run/checkpoints")).unwrap();
    fs::write(checkpoints[1].join("state.cbor"), "").unwrap();
    fs::remove_dir_all(&checkpoints[0]).unwrap();
    let phrases = ["it is passed over", "Replayed iterations 1 to 6 from the beginning.\nExact"];
    place.replay("run/checkpoints --iteration 6", "out=run").assert(0, &phrases);
}

#[test]
fn a_changed_program_leaves_the_record_and_is_still_dumped() {
    let place = Place::new();
    place.train("out=run").assert(0, &[]);
    let left =
        "Not exact: the replay left the record at iteration 10, in the weights after the update";
    place.replay("run --iteration 12 --dump dumps", "out=run fault=rate").assert(1, &[left]);
    assert!(names(&place, "dumps").contains(&"param__last.bias".into()));
}

#[test]
fn a_damaged_journal_is_named_and_is_no_failure() {
    let place = Place::new();
    place.train("out=run").assert(0, &[]);
    let path = place.path("run/checkpoints/journal.jsonl");
    let whole = fs::read_to_string(&path).unwrap();
    fs::write(&path, whole.replacen("\"iteration\":6,", "\"iteration\":8,", 1)).unwrap();
    place
        .replay("run --iteration 7", "out=run")
        .assert(0, &["Checked in part", "is damaged in line 7"]);
    fs::write(&path, &whole[..100]).unwrap();
    place.replay("run --iteration 7", "out=run").assert(0, &["Not checked", "the journal is cut"]);
}

#[test]
fn what_cannot_be_replayed_exits_with_2_and_changes_nothing() {
    let place = Place::new();
    place.train("out=run").assert(0, &[]);
    place.train("out=other").assert(0, &[]);
    place.replay("run --iteration 1 --dump dumps", "out=run").assert(0, &[]);
    let before = files(place.0.path());
    for (words, settings, why) in [
        ("run --iteration 21", "out=run", "ends after iteration 20, short of 21"),
        ("run --iteration 0", "out=run", "invalid value '0'"),
        ("run --iteration 3", "out=elsewhere", "keeps its checkpoints in elsewhere"),
        ("run --iteration 3", "out=other", "without a replay"),
        ("run --iteration 3", "out=run typo=1", "without a replay"),
        ("run --iteration 3 --dump dumps", "out=run", "holds dumps already"),
        (". --iteration 3", "out=run", "holds several runs"),
        ("dumps --iteration 3", "out=run", "there is no run with checkpoints in dumps"),
    ] {
        place.replay(words, settings).assert(2, &[why]);
    }
    place
        .firebox("replay run --iteration 3 -- no-such-program")
        .assert(2, &["cannot start no-such"]);
    assert!(files(place.0.path()) == before);
}

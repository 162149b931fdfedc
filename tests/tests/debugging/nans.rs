use firebox_tests::programs::{Answer, built, files};

use crate::Place;

/// The origin must be the same whether or not the run has a journal and a guard.
#[track_caller]
fn check(settings: &str, phrases: &[&str]) {
    for extra in ["", "no_journal=true", "no_guard=true"] {
        let (place, settings) = (Place::new(), format!("out=run {settings} {extra}"));
        assert_eq!(place.train(&settings).code, Some(1), "{settings}");
        let before = files(&place.path("run"));
        place.replay("run --nan", &settings).assert(0, phrases);
        assert!(files(&place.path("run")) == before, "the replay has changed the run");
    }
}

#[test]
fn a_nan_in_one_sample_is_traced_to_that_sample() {
    let place = Place::new();
    place.train("out=good").assert(0, &[]);
    let first = format!("of iteration {} is in the forward pass.", place.first_with("good", 17).0);
    let phrases =
        [&*first, "the input of `first`: [8, 4] 1 NaN", "made by: the batch\n", "  samples: 17\n"];
    check("fault=nan", &phrases);
}

#[test]
fn an_empty_mask_is_traced_to_the_loss() {
    let phrases = [
        "of iteration 7 is in the forward pass.",
        "where:   the loss: [1] 1 NaN",
        "the step's own code after `last`, whose inputs were finite",
        "the output of `last`: [8, 1] finite, from",
    ];
    check("fault=mask", &phrases);
}

#[test]
fn the_root_of_zero_is_traced_to_the_backward_pass() {
    let phrases = [
        "of iteration 7 is in the backward pass.",
        "the gradient of the output of `middle`: [8, 8] 64 NaN",
        "`dropout`, or the code between it and `middle`, whose inputs were finite",
    ];
    check("fault=sqrt", &phrases);
    check("fault=sqrt recomputed=true", &phrases);
}

#[test]
fn an_overflow_is_traced_to_its_layer() {
    let phrases = [
        "of iteration 7 is in the forward pass.",
        "made by: the layer `middle`, whose inputs were finite",
        "`middle.weight` before the step: [8, 8] finite, from 3e38 to 3e38",
    ];
    check("fault=overflow", &phrases);
    if cfg!(feature = "ndarray") {
        check("fault=overflow backend=ndarray", &phrases);
    }
}

#[test]
fn a_spoilt_update_at_the_end_of_an_epoch_is_traced_to_the_optimizer() {
    check(
        "fault=update",
        &["of iteration 10 is in the update.", "the optimizer, whose inputs were finite"],
    );
}

#[test]
fn a_nan_on_one_rank_of_two_is_traced_to_that_rank() {
    let place = Place::new();
    place.train("out=good shared=true").assert(0, &[]);
    let (iteration, rank) = place.first_with("good", 17);
    let first = format!("of iteration {iteration} is in the forward pass on rank {rank}.");
    check("fault=nan shared=true", &[&first, "  samples: 17\n"]);
}

#[cfg(unix)]
#[test]
fn the_guards_error_gives_a_command_that_works() {
    let place = Place::new();
    let failed = Answer::of(place.command(crate::PLANTED, "fault=mask").arg("out=it's a run"));
    let (_, command) = failed.err.split_once("to find its origin, run: firebox ").unwrap();
    let mut shell = place.command("sh", "-c");
    shell.arg(format!("\"$0\" {command}")).arg(built("firebox"));
    Answer::of(&mut shell).assert(0, &["The first bad value of iteration 7"]);
}

#[test]
fn a_healthy_run_has_no_origin() {
    let place = Place::new();
    place.train("out=run").assert(0, &[]);
    place
        .replay("run --nan", "out=run")
        .assert(2, &["after iteration 20, with no NaN or infinity"]);
}

#[test]
fn a_stream_names_the_file_and_the_line() {
    let (place, program) = (Place::new(), env!("CARGO_BIN_EXE_two_lines"));
    std::fs::write(place.path("points.txt"), "1\n2\n3\n4\n\n5\nNaN\n7\n8\n").unwrap();
    assert_eq!(Answer::of(&mut place.command(program, ".")).code, Some(1));
    let mut replay = place.command(built("firebox"), "replay . --nan --dump dumps --");
    let phrases =
        ["Exact", "points.txt, line 6\n", "points.txt, line 7\n", "the loss `rising.loss`"];
    Answer::of(replay.args([program, "."])).assert(0, &phrases);
    let dumps = firebox::dump::Side::open(place.path("dumps")).unwrap();
    for name in ["param__rising.slope", "grad__param__falling.intercept"] {
        assert!(dumps.names().any(|dumped| dumped == name), "{name}");
    }
}

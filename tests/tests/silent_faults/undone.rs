//! Runs that end with something left undone must say so.

use firebox::checkpoint::Saved;
use firebox::metrics::Mean;
use firebox::prelude::*;
use firebox::{Cx, DType, Host};
use firebox_tests::warnings;

use crate::numbers::Numbers;

type Plain = Engine<'static, Host, (), f64, f64>;

fn plain() -> Plain {
    Engine::new(Host::new(), (), |_, &batch| Ok(batch))
}

fn learner() -> Learner<Numbers> {
    Learner::new(Numbers::new(DType::F64, 0.0), 1.0).accumulate(2)
}

#[track_caller]
fn check_warns<R>(run: impl FnOnce() -> firebox::Result<R>, expected: Option<&str>) {
    let (result, said) = warnings::during(run);
    result.unwrap();
    assert_eq!(said.len(), expected.iter().len(), "{said:?}");
    assert!(expected.is_none_or(|expected| said[0].contains(expected)), "{said:?}");
}

#[test]
fn gradients_that_are_never_applied_are_warned_of() {
    for (batches, flushes, expected) in
        [(3, false, Some("`Optimize`")), (4, false, None), (3, true, None)]
    {
        let mut engine =
            Engine::new(Host::new(), learner(), |cx, _: &u8| Ok(cx.user.optimize(1.0)?));
        // An evaluator in mid-group must not take the trainer's gradients for its own.
        engine.attach(Validate::new(plain(), [1.0], |_| ()).every_iterations(1)).unwrap();
        if flushes {
            engine.on(COMPLETED, |cx| Ok(cx.user.flush()?)).unwrap();
        }
        check_warns(|| engine.run(0..batches, Limit::epochs(1)), expected);
    }
}

#[test]
fn a_trainer_that_makes_no_update_warns() {
    let forgetful = trainer(learner(), |_, _: &u8| Ok(()));
    check_warns(|| forgetful?.run(0..3, Limit::epochs(1)), Some("without one update"));
    let short = trainer(learner(), |cx, _: &u8| Ok(cx.user.optimize(1.0)?));
    check_warns(|| short?.run(0..3, Limit::iterations(1)), None);
}

#[test]
fn what_waits_for_the_end_of_an_epoch_warns_if_none_came() {
    type Attach = fn(Plain) -> firebox::Result<Plain>;
    let attachers: [(Attach, _); 3] = [
        (|engine| engine.with(Validate::new(plain(), [1.0], |_| ())), "`val` never ran"),
        (|engine| engine.with(Measure::per_epoch("loss", Mean::new(), f64::clone)), "`loss`"),
        (
            |engine| {
                let consume = |_: &mut Cx<'_, _, _, _, _>, _: &Outputs| Ok(());
                engine.with(EpochOutputs::new("all", f64::clone).after_epoch(consume))
            },
            "never handed over",
        ),
    ];
    for (attach, warning) in attachers {
        for (iterations, expected) in [(2, Some(warning)), (3, None), (4, None)] {
            check_warns(|| attach(plain())?.run([1.0; 3], Limit::iterations(iterations)), expected);
        }
    }
}

#[test]
fn a_run_without_a_best_says_whether_it_was_ranked() {
    let why_no_best = |rank: fn(Checkpoint) -> Checkpoint| {
        let run = tempfile::tempdir().unwrap();
        let mut engine = plain().with(rank(Checkpoint::in_dir(run.path()))).unwrap();
        engine.on(ITERATION_COMPLETED, |_| Err("the power is out".into())).unwrap();
        engine.run([1.0], Limit::epochs(1)).unwrap_err();
        Saved::best(&run).unwrap_err().to_string()
    };
    let (ranked, unranked) = (why_no_best(|c| c.keep_lowest(1, "loss")), why_no_best(|c| c));
    assert!(
        ranked.contains("`loss` has had no value") && !ranked.contains("not ranked"),
        "{ranked}"
    );
    assert!(unranked.contains("not ranked"), "{unranked}");
}

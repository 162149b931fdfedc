use std::path::Path;

use firebox_core::testing::{Line, LineModel};
use firebox_core::{Backend, Host, HostTensor, Result, Value, bail};
use firebox_data::Loader;
use firebox_dist::Communicator;
use firebox_engine::{Engine, Limit};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};
use firebox_handlers::{
    Checkpoint, Measure, Supervised, Validate, supervised_evaluator, supervised_trainer,
};
use firebox_learner::Learner;
use firebox_metrics::{ErrorKind, Mae, Mean, Mse, Spearman, TopKAccuracy};

use crate::support::{Remote, Shelf, assert_fails, check_resume};

type Batch = Vec<f64>;
type Seen = Vec<[Option<f64>; 3]>;
type Measured<B> = Engine<'static, B, Seen, Batch, Batch>;

const NAMES: [&str; 3] = ["epoch", "batch", "running"];

/// Takes the mean of its batches in all three ways.
fn measured<B: Backend<Tensor = HostTensor>, U>(
    backend: B,
    user: U,
) -> Result<Engine<'static, B, U, Batch, Batch>> {
    Engine::new(backend, user, |_, batch: &Batch| Ok(batch.clone()))
        .with(Measure::per_epoch("epoch", Mean::new(), Batch::clone))?
        .with(Measure::per_batch("batch", Mean::new(), Batch::clone))?
        .with(Measure::running("running", Mean::new(), Batch::clone).alpha(0.5))
}

/// Notes the three means whenever `trigger` matches.
fn watched<B: Backend<Tensor = HostTensor>>(
    backend: B,
    trigger: impl Into<Trigger>,
) -> Result<Measured<B>> {
    let mut engine = measured(backend, Seen::new())?;
    engine.on(trigger, |cx| {
        let metrics = cx.metrics()?;
        let values = NAMES.map(|name| metrics.scalar(name));
        cx.user.push(values);
        Ok(())
    })?;
    Ok(engine)
}

fn scalar<B, U, T, O>(engine: &Engine<'_, B, U, T, O>, name: &str) -> Option<f64> {
    engine.state().metrics().scalar(name)
}

fn squares(count: u32, batch_size: usize) -> Loader<f64, Batch> {
    Loader::new(Vec::from_iter((0..count).map(|index| f64::from(index * index))), batch_size)
}

#[test]
fn each_value_covers_its_own_span() -> Result<()> {
    let mut engine = watched(Host::new(), ITERATION_COMPLETED | EPOCH_COMPLETED)?;
    engine.run([vec![0.0, 4.0, 8.0], vec![12.0], vec![0.0]], Limit::epochs(2).epoch_length(2))?;
    let expected = [
        [None, Some(4.0), Some(4.0)],
        [None, Some(12.0), Some(8.0)],
        [Some(6.0), Some(12.0), Some(8.0)],
        [Some(6.0), Some(0.0), Some(4.0)],
        [Some(6.0), Some(4.0), Some(4.0)],
        [Some(3.0), Some(4.0), Some(4.0)],
    ];
    assert_eq!(engine.user(), &expected);
    Ok(())
}

#[test]
fn a_new_run_starts_from_nothing_and_a_cut_epoch_has_no_value() -> Result<()> {
    let mut engine = measured(Host::new(), ())?;
    engine.run([vec![100.0]], Limit::epochs(1))?;
    engine.reset();
    engine.run([vec![1.0], vec![3.0], vec![50.0]], Limit::iterations(2))?;
    assert_eq!(NAMES.map(|name| scalar(&engine, name)), [None, Some(3.0), Some(2.0)]);
    Ok(())
}

#[test]
fn the_device_is_read_only_when_a_value_is_needed_and_that_changes_none() -> Result<()> {
    let run = |trigger: Trigger| {
        let device = Remote::default();
        let mut engine = watched(device.clone(), trigger | EPOCH_COMPLETED)?;
        engine.run(squares(100, 1), Limit::epochs(1))?;
        Result::<_>::Ok((device.reads(), engine.into_user().pop()))
    };
    let (reads, values) = run(Trigger::never())?;
    assert_eq!(reads, 3);
    // The epoch's value is not among those that an iteration's handler can need.
    assert_eq!(run(ITERATION_COMPLETED.every(25))?, (1 + 2 * 4, values));
    Ok(())
}

#[test]
fn a_run_resumes_from_any_point() {
    let build = || {
        let engine = Engine::new(Remote::default(), (), |_, &x: &f64| Ok(x))
            .with(Measure::per_epoch("epoch", Mean::new(), |&x| x))?
            .with(Measure::per_epoch("ranks", Spearman::new(), |&x: &f64| {
                (vec![x], vec![x.sin()])
            }))?
            .with(Measure::per_batch("batch", Mean::new(), |&x| x))?
            .with(Measure::running("running", Mean::new(), |&x| x))?;
        Ok((engine, ()))
    };
    check_resume(build, &[0.1, 7.0, 2.3, 1e-9, 4.0], Limit::epochs(2), |_, ()| ());
}

#[test]
fn supervised_outputs_need_no_closure() -> Result<()> {
    let forward = |line: &Line, points: &Vec<(f64, f64)>| {
        let (guesses, truths): (Batch, Batch) =
            points.iter().map(|&(x, y)| (line.forward(x), y)).unzip();
        (line.loss(points), guesses, truths)
    };
    let data = [vec![(1.0, 2.0), (2.0, 3.0), (3.0, 4.0)], vec![(4.0, 9.0)]];
    let learner = Learner::new(LineModel::new(Host::new(), 1.0, 0.0), 0.0);
    let evaluator = supervised_evaluator(learner.eval(), move |line, points| {
        let (loss, guesses, truths) = forward(line, points);
        (loss.value(), guesses, truths)
    })
    .with(Measure::per_epoch("mae", Mae::new(), |out: &Supervised<_>| out.pair()))?;
    let mut trainer = supervised_trainer(learner, forward)?
        .with(Measure::per_epoch("loss", Mean::new(), Supervised::weighted_loss))?
        .with(Measure::per_epoch("mse", Mse::new(), Supervised::pair))?
        .with(Validate::new(evaluator, data.clone(), Learner::eval))?;
    trainer.run(data, Limit::epochs(1))?;
    let values = ["loss", "mse", "val/mae"].map(|name| scalar(&trainer, name));
    assert_eq!(values, [Some(7.0), Some(7.0), Some(2.0)]);
    Ok(())
}

#[test]
fn bad_settings_and_a_taken_name_are_refused_on_attaching() -> Result<()> {
    let mut engine = measured(Host::new(), ())?;
    assert_fails(
        engine.attach(Measure::per_epoch("top", TopKAccuracy::new(0), Batch::clone)),
        "cannot attach `measure top`: top_k_accuracy: `k` must be at least 1",
    );
    assert_fails(
        engine.attach(Measure::per_batch("epoch", Mean::new(), Batch::clone)),
        "already has an attachment named `measure epoch`",
    );
    Ok(())
}

#[test]
fn a_bad_value_that_waits_on_the_device_is_neither_saved_nor_dropped() -> Result<()> {
    let saves = ITERATION_COMPLETED.every(3);
    for (saves, limit) in [(saves, 4), (Trigger::never(), 3), (Trigger::never(), 4)] {
        let mut engine = Engine::new(Remote::default(), (), |_, &x: &f64| Ok(x))
            .with(Measure::per_epoch("error", Mae::new(), |&x: &f64| (x, 0.0)))?;
        let shelf = engine.attach(Shelf::on(saves))?;
        let error = engine.run([1.0, f64::NAN, 1.0, 1.0], Limit::iterations(limit)).unwrap_err();
        assert_eq!(ErrorKind::of(&error), Some(ErrorKind::NonFinite), "{error}");
        assert!(error.to_string().starts_with("`measure error` failed"), "{error}");
        assert!(engine.detach(shelf).unwrap().kept.is_empty());
    }
    Ok(())
}

#[test]
fn all_ranks_get_the_values_of_one_process_and_count_no_filler() -> Result<()> {
    let run = |ranks, items| {
        Communicator::run_threads(ranks, |ours| {
            let mut engine = watched(Remote::default(), EPOCH_COMPLETED)?.with_communicator(ours);
            engine.run(squares(items, 4).shuffle(), Limit::epochs(2))?;
            Ok(engine.into_user())
        })
    };
    assert_eq!(run(2, 12)?, [run(1, 12)?, run(1, 12)?].concat());

    // The last batch has one sample, so two ranks get a filler. Only an average depends on shares.
    let exact = |seen: &Seen| Vec::from_iter(seen.iter().map(|&[epoch, batch, _]| (epoch, batch)));
    let (alone, ranks) = (run(1, 13)?, run(3, 13)?);
    assert_eq!(exact(&ranks[0]), exact(&alone[0]));
    assert_eq!(ranks[0][1][0], Some(50.0));
    assert!(ranks.iter().all(|seen| *seen == ranks[0]), "{ranks:?}");
    Ok(())
}

#[test]
fn a_validation_merges_uneven_and_empty_shares() -> Result<()> {
    for (items, mean) in [(13, 50.0), (2, 0.5)] {
        let means = Communicator::run_threads(3, |ours| {
            let validate = Validate::new(measured(Host::new(), ())?, squares(items, 4), |&()| ());
            let mut trainer = measured(Host::new(), ())?.with_communicator(ours).with(validate)?;
            trainer.run(squares(6, 3), Limit::epochs(2))?;
            Ok(scalar(&trainer, "val/epoch"))
        })?;
        assert_eq!(means, [Some(mean); 3]);
    }
    Ok(())
}

#[test]
fn bad_input_on_one_rank_ends_them_all() {
    let run = Communicator::run_threads(2, |ours| {
        let weight = if ours.rank() == 1 { -1.0 } else { 1.0 };
        Engine::new(Remote::default(), (), |_, _: &u8| Ok(()))
            .with_communicator(ours)
            .with(Measure::per_epoch("mean", Mean::new(), move |()| (1.0, weight)))?
            .run([0, 1], Limit::epochs(1))
    });
    assert_fails(run, "mean: the weight -1 is negative");
}

#[test]
fn half_an_epoch_resumes_on_another_number_of_ranks() -> Result<()> {
    let run = |folder: &Path, ranks, fails_at| {
        Communicator::run_threads(ranks, |ours| {
            let mut engine = measured(Remote::default(), ())?.with_communicator(ours);
            engine.attach(Checkpoint::in_dir(folder).every(2).without_signals())?;
            engine.on(ITERATION_COMPLETED, move |cx| {
                if cx.iteration() == fails_at {
                    bail!("the power is out");
                }
                Ok(())
            })?;
            engine.run(squares(32, 8), Limit::epochs(1))?;
            let values = engine.state().metrics().iter().map(|(_, reading)| reading.value.clone());
            Ok((engine.state().restored_from(), Vec::<Value>::from_iter(values)))
        })
    };
    let (_, unbroken) = run(tempfile::tempdir()?.path(), 1, 0)?.remove(0);
    for (before, after) in [(1, 2), (2, 1), (2, 4), (2, 2)] {
        let folder = tempfile::tempdir()?;
        assert_fails(run(folder.path(), before, 3), "the power is out");
        assert_eq!(run(folder.path(), after, 0)?, vec![(Some(2), unbroken.clone()); after]);
    }
    Ok(())
}

#[test]
fn a_pick_that_fails_ends_the_run_and_names_its_metric() -> Result<()> {
    let parse = |text: &&str| Ok(text.parse::<f64>()?);
    let engine = || Engine::new(Host::new(), (), |_, text: &&'static str| Ok(*text));
    for (mut engine, value) in [
        (engine().with(Measure::try_per_epoch("size", Mean::new(), parse))?, 3.0),
        (engine().with(Measure::try_per_batch("size", Mean::new(), parse))?, 5.0),
        (engine().with(Measure::try_running("size", Mean::new(), parse).alpha(0.75))?, 2.0),
    ] {
        engine.run(["1", "5"], Limit::epochs(1))?;
        assert_eq!(scalar(&engine, "size"), Some(value));
        engine.reset();
        let error = engine.run(["1", "five"], Limit::epochs(1)).unwrap_err();
        assert!(error.to_string().starts_with("`measure size` failed"), "{error}");
        assert!(error.find::<std::num::ParseFloatError>().is_some(), "{error}");
    }
    Ok(())
}

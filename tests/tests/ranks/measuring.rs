//! Merged metrics are those of one process, and only rank 0 logs them.

use firebox::dist::Communicator;
use firebox::events::{ERROR, STARTED};
use firebox::handlers::{Log, Measure, Validate};
use firebox::loggers::{Loggers, MemoryLogger};
use firebox::metrics::{FBeta, Mean, Rmse, RocAuc, Spearman, Task};
use firebox::{Engine, Host, Limit, Metrics, Outcome, Result, bail};

use crate::launch::{fails, passes};
use crate::line::{Batch, assert_close, assert_same_on_all, loader, plain};

type Evaluator = Engine<'static, Host, (), Batch, Batch>;

/// Scores `x` as a prediction of `y`. But for the mean, no metric is an average of its parts.
fn evaluator() -> Result<Evaluator> {
    let numbers = |batch: &Batch| -> (Vec<f64>, Vec<f64>) { batch.iter().copied().unzip() };
    let classes = |batch: &Batch| -> (Vec<f64>, Vec<i64>) {
        batch.iter().map(|&(x, y)| (x, i64::from(y > 0.0))).unzip()
    };
    Engine::new(Host::new(), (), |_, batch: &Batch| Ok(batch.clone()))
        .with(Measure::per_epoch("mean", Mean::new(), move |batch| numbers(batch).1))?
        .with(Measure::per_epoch("rmse", Rmse::new(), numbers))?
        .with(Measure::per_epoch("spearman", Spearman::new(), numbers))?
        .with(Measure::per_epoch("f1", FBeta::new().task(Task::binary()), classes))?
        .with(Measure::per_epoch("auc", RocAuc::new().task(Task::binary()), classes))
}

fn values(metrics: &Metrics) -> Vec<f64> {
    metrics.iter().filter_map(|(_, reading)| reading.value.as_scalar()).collect()
}

/// Test sets and batch sizes: uneven; with a last batch, a set and a batch smaller than the ranks.
const SHAPES: [(usize, usize); 4] = [(29, 8), (25, 6), (2, 8), (23, 2)];

#[test]
fn a_validation_gives_every_rank_the_metrics_of_one_process() {
    passes(&[2, 3], |ours| {
        for (items, batch_size) in SHAPES {
            let validated = |ours: &Communicator| -> Result<_> {
                let validate = Validate::new(evaluator()?, loader(items, batch_size), |_| ());
                let mut trainer = plain(ours)?.with(validate)?;
                trainer.run(loader(6, 3), Limit::epochs(2))?;
                Ok(values(trainer.state().metrics()))
            };
            let merged = validated(&ours)?;
            assert_eq!(merged.len(), 5);
            assert_close(&merged, &validated(&Communicator::lone())?);
            assert_same_on_all(&ours, merged);
        }
        Ok(())
    });
}

#[test]
fn an_engine_in_lockstep_does_not_count_its_fillers() {
    passes(&[3], |ours| {
        for (items, batch_size) in [(25, 6), (2, 8)] {
            let measured = |ours: &Communicator| -> Result<_> {
                let mut engine = evaluator()?.with_communicator(ours.clone());
                engine.run(loader(items, batch_size), Limit::epochs(2))?;
                Ok(values(engine.state().metrics()))
            };
            assert_close(&measured(&ours)?, &measured(&Communicator::lone())?);
        }
        Ok(())
    });
}

#[test]
fn a_bad_value_in_one_share_fails_the_job_instead_of_being_left_out() {
    fails(2, "measure f1", |ours| {
        let batch = vec![([0.5, f64::NAN][ours.rank()], 1.0)];
        let mut evaluator = Engine::new(Host::new(), (), |_, batch: &Batch| Ok(batch[0].0));
        let f1 = FBeta::new().task(Task::binary());
        evaluator.attach(Measure::per_epoch("f1", f1, |&score: &f64| (vec![score], vec![1])))?;
        let mut trainer = plain(&ours)?.with(Validate::new(evaluator, [batch], |_| ()))?;
        Err(trainer.run(loader(4, 2), Limit::epochs(1)).unwrap_err())
    });
}

/// Rank 1 fails in the evaluator that `run` gets, and then leaves as if all were well.
fn check_peers_are_told(run: fn(Evaluator, &Communicator) -> Result<Outcome>) {
    fails(2, "rank 1 failed: ", |ours| {
        let mut evaluator = evaluator()?;
        evaluator.on_rank(1, STARTED, |_| bail!("a torn file"))?;
        let error = run(evaluator, &ours).unwrap_err();
        assert!(error.to_string().ends_with("a torn file"), "{error}");
        if ours.rank() == 1 { Ok(()) } else { Err(error) }
    });
}

#[test]
fn an_evaluator_that_runs_by_itself_tells_the_other_ranks_of_its_error() {
    check_peers_are_told(|evaluator, ours| {
        evaluator.with_communicator(ours.clone()).run(loader(8, 4), Limit::epochs(1))
    });
}

#[test]
fn a_trainer_tells_the_other_ranks_of_an_error_in_its_validation() {
    check_peers_are_told(|evaluator, ours| {
        let validate = Validate::new(evaluator, loader(8, 4), |_| ());
        plain(ours)?.with(validate)?.run(loader(4, 2), Limit::epochs(1))
    });
}

#[test]
fn ranks_recover_together_from_a_validation_that_fails_on_all() {
    passes(&[2], |ours| {
        let mut evaluator = evaluator()?;
        evaluator.on(STARTED, |_| bail!("a torn file"))?;
        let validate = Validate::new(evaluator, loader(8, 4), |_| ()).every_iterations(1);
        let mut trainer = plain(&ours)?.with(validate)?;
        trainer.on(ERROR, |cx| {
            cx.recover();
            Ok(())
        })?;
        assert_eq!(trainer.run(loader(4, 2), Limit::epochs(2))?, Outcome::Finished);
        Ok(())
    });
}

#[test]
fn only_rank_zero_logs_and_it_logs_the_merged_value() {
    passes(&[3], |ours| {
        let loggers = Loggers::from(MemoryLogger::new());
        let log = Log::to(&loggers).hyperparams(&serde_json::json!({ "rate": 0.05 }))?;
        let mut engine = evaluator()?.with(log)?.with_communicator(ours.clone());
        engine.run(loader(4, 4), Limit::epochs(2))?;
        let memory = loggers[0].with(|memory: &mut MemoryLogger| memory.clone())?;
        if ours.rank() == 0 {
            assert_eq!(memory.series("mean"), [(1, 1.75), (2, 1.75)]);
        } else {
            assert!(memory.rows().is_empty() && memory.statuses().is_empty());
            assert!(memory.hyperparams().is_empty());
        }
        Ok(())
    });
}

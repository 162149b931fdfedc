//! A run goes on from its checkpoint on any number of ranks, and uses each sample once.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use firebox::checkpoint::Saved;
use firebox::dist::{Communicator, rank_zero_call};
use firebox::events::{ITERATION_COMPLETED, SNAPSHOT_STARTED};
use firebox::handlers::{Checkpoint, Log, Measure, Validate, trainer};
use firebox::loggers::{CsvLogger, RunFolder};
use firebox::metrics::Mean;
use firebox::{Engine, Host, Learner, Limit, Record, Result, Weights, bail};
use firebox_core::testing::LineModel;
use serde::{Deserialize, Serialize};

use crate::launch::passes_in_folder;
use crate::line::{Batch, assert_close, learner, loader, plain};

/// Two epochs of five batches, the last of which has one point.
const ITERATIONS: u64 = 10;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The whole batch of each iteration that this call ran.
    pub(crate) batches: Vec<Batch>,
    pub(crate) line: [f64; 2],
    /// The cells of the CSV log, row by row.
    pub(crate) log: Vec<f64>,
}

/// Trains in `folder` with everything attached, and pauses without saving where `pauses` says so.
pub(crate) fn run(
    ours: &Communicator,
    folder: &Path,
    checkpoint: impl FnOnce(Checkpoint) -> Checkpoint,
    pauses: impl Fn(u64) -> Result<bool>,
) -> Result<Report> {
    let residuals = |model: &LineModel, batch: &Batch| -> Vec<f64> {
        batch.iter().map(|&(x, y)| y - model.module().forward(x)).collect()
    };
    let measure = || Measure::per_epoch("residual", Mean::new(), Vec::<f64>::clone);
    let batches = RefCell::new(Vec::new());
    let learner = learner(ours).accumulate(2);
    let evaluator =
        Engine::new(Host::new(), learner.eval(), move |cx, batch| Ok(residuals(cx.user, batch)));
    let mut trainer = trainer(learner, |cx, batch: &Batch| {
        let counted = if cx.is_filler() { &[][..] } else { batch };
        batches.borrow_mut().push(gather(ours, &counted.to_vec())?.concat());
        let loss = cx.user.module().loss(batch);
        let residuals = residuals(cx.user.model(), batch);
        cx.user.optimize(loss)?;
        Ok(residuals)
    })?
    .with_seed(3)
    .with_communicator(ours.clone())
    .with(measure())?
    .with(Validate::new(evaluator.with(measure())?, loader(7, 4), Learner::eval))?
    .with(Log::to(CsvLogger::new(RunFolder::new(folder).with_name("logs")?)))?
    .with(checkpoint(Checkpoint::in_dir(folder)))?;
    trainer.on(ITERATION_COMPLETED, |cx| {
        if pauses(cx.iteration())? {
            cx.interrupt();
        }
        Ok(())
    })?;
    trainer.run(loader(21, 5), Limit::epochs(2))?;

    ours.barrier("the log is closed")?;
    assert_eq!(fs::read_dir(folder.join("logs"))?.count(), 1);
    let table = fs::read_to_string(folder.join("logs/version_0/metrics.csv")).unwrap_or_default();
    let cells = table.lines().skip(1).flat_map(|row| row.split(','));
    let log = cells.map(|cell| cell.parse().unwrap()).collect();
    ours.barrier("the log has been read")?;
    let line = [0.0, 1.0].map(|x| trainer.user().module().forward(x));
    Ok(Report { batches: batches.take(), line, log })
}

fn gather<V: Serialize + for<'a> Deserialize<'a>>(ours: &Communicator, own: &V) -> Result<Vec<V>> {
    let all = ours.all_gather("test", &Record::new().with("own", own)?.to_bytes()?)?;
    all.iter().map(|bytes| Record::from_bytes(bytes)?.get("own")).collect()
}

/// Runs on `size` ranks: those of this job if it has that many, and else threads of its rank 0.
/// The last checkpoint is that of the iteration `saves_at`, and the iteration after it is lost.
fn run_on(
    size: usize,
    ours: &Communicator,
    folder: &Path,
    saves_at: Option<u64>,
) -> Result<Report> {
    let once = ITERATION_COMPLETED.once(saves_at.unwrap_or(u64::MAX));
    let run = |ranks: Communicator| {
        let checkpoint = |checkpoint: Checkpoint| checkpoint.on(once.clone()).without_signals();
        run(&ranks, folder, checkpoint, |iteration| Ok(saves_at == Some(iteration - 1)))
    };
    if size == ours.size() {
        return run(ours.clone());
    }
    let reports = rank_zero_call(|| Communicator::run_threads(size, run))?.transpose()?;
    Ok(gather(ours, &reports)?.remove(0).unwrap().remove(0))
}

/// The report of a run that moves from `before` to `after` ranks at an iteration.
fn resumed(ours: &Communicator, folder: &Path, at: u64, ranks: (usize, usize)) -> Result<Report> {
    let folder = folder.join(format!("{ranks:?} at {at}"));
    let mut batches = run_on(ranks.0, ours, &folder, Some(at))?.batches;
    assert_eq!(batches.len() as u64, at + 1);
    batches.pop();
    let rest = run_on(ranks.1, ours, &folder, None)?;
    batches.extend(rest.batches);
    Ok(Report { batches, ..rest })
}

#[test]
fn on_the_same_ranks_a_resumed_run_has_the_bits_of_an_unbroken_one() {
    passes_in_folder(&[3], |ours, folder| {
        let unbroken = run_on(3, &ours, &folder.join("unbroken"), None)?;
        assert_eq!((unbroken.batches.len() as u64, unbroken.log.len()), (ITERATIONS, 2 * 4));
        for at in 1..ITERATIONS {
            assert_eq!(resumed(&ours, folder, at, (3, 3))?, unbroken, "from iteration {at}");
        }
        Ok(())
    });
}

#[test]
fn on_other_ranks_no_sample_is_repeated_or_skipped() {
    passes_in_folder(&[3], |ours, folder| {
        let alone = run_on(1, &ours, &folder.join("alone"), None)?;
        // In mid-group, between groups, on an epoch's last batch with its fillers, and after that.
        for (at, ranks) in [(3, (3, 2)), (1, (1, 3)), (2, (2, 3)), (5, (3, 1)), (8, (4, 3))] {
            let report = resumed(&ours, folder, at, ranks)?;
            assert_eq!(report.batches, alone.batches);
            assert_close(&report.line, &alone.line);
            assert_close(&report.log, &alone.log);
        }
        Ok(())
    });
}

#[test]
fn each_rank_gets_its_own_state_back() {
    passes_in_folder(&[2], |ours, folder| {
        for epochs in [1, 2] {
            let rank = ours.rank() as u64;
            let engine = Engine::new(Host::new(), 0, |cx, step: &u64| {
                *cx.user += step + rank;
                Ok(())
            });
            let checkpoint = Checkpoint::in_dir(folder).without_signals();
            let mut engine = engine.with_communicator(ours.clone()).with(checkpoint)?;
            engine.run([10], Limit::epochs(epochs))?;
            assert_eq!(engine.state().restored_from(), (epochs == 2).then_some(1));
            assert_eq!(*engine.user(), epochs * (10 + rank));
        }
        Ok(())
    });
}

#[test]
fn a_checkpoint_that_one_rank_does_not_reach_is_not_committed() {
    let folder = tempfile::tempdir().unwrap();
    let job = Communicator::run_threads(2, |ours| {
        let checkpoint = Checkpoint::in_dir(folder.path()).every(2).without_signals();
        let mut trainer = plain(&ours)?.with(checkpoint)?;
        trainer.on_rank(1, SNAPSHOT_STARTED.once(4), |_| bail!("not now"))?;
        trainer.run(loader(12, 2), Limit::epochs(1))
    });
    assert!(job.unwrap_err().to_string().contains("not now"));
    let newest = Saved::latest(folder.path()).unwrap();
    assert_eq!(newest.summary().iteration, 2);
}

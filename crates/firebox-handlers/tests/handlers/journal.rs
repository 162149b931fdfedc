use std::fs;
use std::path::Path;

use firebox_core::internal::probe::{self, Figure};
use firebox_core::testing::LineModel;
use firebox_core::{Host, Result, bail};
use firebox_data::Loader;
use firebox_dist::Communicator;
use firebox_engine::{Engine, Limit, Outcome};
use firebox_events::{Event, ITERATION_COMPLETED, ITERATION_STARTED};
use firebox_handlers::{Checkpoint, Journal, trainer};
use firebox_learner::Learner;
use tempfile::tempdir;

use crate::support::{Remote, assert_fails};

/// Three epochs of 5 batches, each ending in mid-group. It fails or pauses at the given points.
fn train(folder: &Path, ranks: usize, fails_at: u64, pauses_on: Option<Event>) -> Result<()> {
    let run = |ranks| {
        let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.01).accumulate(2);
        let mut trainer = trainer(learner, |cx, points: &Vec<(f64, f64)>| {
            if cx.iteration() == fails_at {
                bail!("the power is out");
            }
            Ok(cx.user.optimize(cx.user.module().loss(points))?)
        })?;
        trainer = trainer.with_communicator(ranks).with(Journal::new())?;
        trainer.attach(Checkpoint::in_dir(folder).every(5).every(3).without_signals())?;
        if let Some(event) = pauses_on {
            trainer.on(event, |cx| {
                cx.interrupt();
                Ok(())
            })?;
        }
        let points = Vec::from_iter((0..17).map(|x| (f64::from(x) / 9.0, f64::from(x % 5))));
        let loader = Loader::new(points, 4).shuffle();
        while trainer.run(loader.clone(), Limit::epochs(3))? == Outcome::Interrupted {}
        Ok(())
    };
    Communicator::run_threads(ranks, run).map(drop)
}

fn journal(folder: &Path) -> String {
    fs::read_to_string(folder.join("journal.jsonl")).unwrap()
}

#[test]
fn a_run_that_fails_or_pauses_anywhere_ends_with_the_same_journal() {
    for ranks in [1, 2] {
        let whole = tempdir().unwrap();
        train(whole.path(), ranks, 0, None).unwrap();
        assert_eq!(journal(whole.path()).lines().count(), 15 + 3);
        for fails_at in 1..=15 {
            let broken = tempdir().unwrap();
            train(broken.path(), ranks, fails_at, None).unwrap_err();
            train(broken.path(), ranks, 0, None).unwrap();
            assert_eq!(journal(broken.path()), journal(whole.path()), "{ranks} ranks, {fails_at}");
        }
        for event in [ITERATION_STARTED, ITERATION_COMPLETED] {
            let paused = tempdir().unwrap();
            train(paused.path(), ranks, 0, Some(event)).unwrap();
            assert_eq!(journal(paused.path()), journal(whole.path()), "{ranks} ranks, {event}");
        }
    }
}

#[test]
fn a_journal_that_is_ruined_or_cannot_be_written_does_not_stop_a_resume() {
    let ruins: [fn(&Path) -> std::io::Result<()>; 3] = [
        |path| fs::write(path, [0xff; 999]),
        |path| fs::write(path, &fs::read(path)?[..700]),
        |path| fs::remove_file(path).and_then(|()| fs::create_dir(path)),
    ];
    for (ruin, is_writable) in ruins.into_iter().zip([true, true, false]) {
        let folder = tempdir().unwrap();
        train(folder.path(), 1, 8, None).unwrap_err();
        ruin(&folder.path().join("journal.jsonl")).unwrap();
        fs::write(folder.path().join("setups.json"), "{").unwrap();
        train(folder.path(), 1, 0, None).unwrap();
        assert!(!is_writable || journal(folder.path()).contains("\"iteration\":7,"));
    }
}

#[test]
fn it_reads_from_a_device_only_when_something_else_does() {
    let (folder, device) = (tempdir().unwrap(), Remote::default());
    let mut engine = Engine::new(device.clone(), (), |cx, loss: &f64| {
        // As a learner does.
        let figure = Figure::of_scalar(cx.backend(), (*loss).into())?;
        Ok(probe::with(|probe| probe.notes.losses.push(figure)))
    });
    engine.attach(Checkpoint::in_dir(folder.path()).without_signals()).unwrap();
    engine.attach(Journal::new()).unwrap();
    engine.on(ITERATION_COMPLETED.every(40), |cx| Ok(cx.metrics().map(drop)?)).unwrap();
    engine.run([0.5; 100], Limit::epochs(1)).unwrap();
    assert_eq!((device.reads(), journal(folder.path()).matches("[0.5]").count()), (3, 100));
}

#[test]
fn it_needs_checkpoints() {
    let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(())).with(Journal::new()).unwrap();
    assert_fails(engine.run([1], Limit::epochs(1)), "the engine needs a `Checkpoint`");
}

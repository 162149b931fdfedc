//! Attached loggers and dumpers go by their engine's rank, whatever the environment says.

use std::fs;
use std::path::Path;

use firebox::dist::{Communicator, World};
use firebox::dump::{DumpConfig, Dumper};
use firebox::handlers::{Checkpoint, Dump, Log};
use firebox::loggers::{CsvLogger, Loggers, RunFolder};
use firebox::{Engine, Host, Limit, Loader, Result, bail};
use serde_json::json;

/// Four iterations, which save, log and dump in `dir`.
fn train(ours: Communicator, dir: &Path, fails_at: u64) -> Result<()> {
    let loggers = Loggers::from(CsvLogger::new(RunFolder::new(dir).with_name("logs")?));
    loggers.log_hyperparams(&json!({"width": 3}))?;
    let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.join("dumps")))?;
    let mut engine = Engine::new(Host::new(), (), |cx, _: &Vec<u8>| {
        if cx.iteration() == fails_at {
            bail!("the power is out");
        }
        cx.set_metric("rank", cx.communicator().rank() as f64);
        Ok(dumper.dump("x", 1.0f32)?)
    })
    .with_communicator(ours);
    engine.attach(Log::to(loggers).every(1))?;
    engine.attach(Dump::new(dumper.clone()))?;
    engine.attach(Checkpoint::in_dir(dir).every(2).without_signals())?;
    engine.run(Loader::new(vec![0u8; 8], 2), Limit::epochs(1)).map(drop)
}

#[track_caller]
fn assert_records(dir: &Path, ranks: usize) {
    assert_eq!(fs::read_dir(dir.join("logs")).unwrap().count(), 1);
    let read = |name| fs::read_to_string(dir.join("logs/version_0").join(name)).unwrap();
    let rows = String::from_iter((1..=4).map(|step| format!("1,0.0,{step}\r\n")));
    assert_eq!(read("metrics.csv"), format!("epoch,rank,step\r\n{rows}"));
    assert_eq!(read("hparams.yaml"), "width: 3\n");

    let names = fs::read_dir(dir.join("dumps")).unwrap().map(|entry| entry.unwrap().file_name());
    let names = Vec::from_iter(names.flat_map(|name| name.into_string()));
    let count = |rank| names.iter().filter(|name| name.contains(&format!("rank={rank}_"))).count();
    assert_eq!(Vec::from_iter((0..ranks).map(count)), vec![4; ranks], "{names:?}");
}

#[test]
fn ranks_that_the_environment_takes_for_others_log_and_dump_as_their_own() {
    for claimed_ranks in [[0, 0], [1, 0], [1, 1]] {
        let dir = tempfile::tempdir().unwrap();
        for fails_at in [4, 0] {
            let ran = Communicator::run_threads(2, |ours| {
                let world = World::new(claimed_ranks[ours.rank()], 2)?;
                world.enter(|| train(ours, dir.path(), fails_at))
            });
            assert_eq!(ran.is_ok(), fails_at == 0, "{ran:?}");
        }
        assert_records(dir.path(), 2);
    }
}

#[test]
fn a_lone_engine_on_any_rank_of_a_job_logs_and_dumps_as_rank_0() {
    let (dir, world) = (tempfile::tempdir().unwrap(), World::new(3, 4).unwrap());
    world.enter(|| train(Communicator::lone(), dir.path(), 4)).unwrap_err();
    world.enter(|| train(Communicator::lone(), dir.path(), 0)).unwrap();
    assert_records(dir.path(), 1);
}

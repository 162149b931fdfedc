//! The weights files beside the checkpoints.

use std::path::Path;

use firebox::checkpoint::{Saved, read_weights, read_weights_of};
use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{DType, Host};
use firebox_core::testing::LineModel;

use crate::numbers::Numbers;
use crate::support::failing_at;

/// The weight is the epoch, and the score is best in epoch 2.
fn train(run: &Path, dtype: DType, ranks: usize, stop: u64) -> firebox::Result<Vec<Outcome>> {
    Communicator::run_threads(ranks, |ranks| {
        let learner = Learner::new(Numbers::new(dtype, 0.0), 1.0).average(0.5);
        let trainer = trainer(learner, |cx, (): &()| {
            cx.set_metric("loss", cx.epoch().abs_diff(2) as f64);
            Ok(cx.user.optimize(-1.0)?)
        })?;
        let trainer = trainer.with(Checkpoint::in_dir(run).every(1).keep_lowest(1, "loss"))?;
        failing_at(stop, trainer).with_communicator(ranks).run([()], Limit::epochs(4))
    })
}

#[test]
fn the_average_is_exported_beside_the_weights_in_their_type() {
    for (dtype, ranks, stop) in [(DType::F32, 1, 99), (DType::BF16, 1, 3), (DType::F64, 2, 4)] {
        let run = tempfile::tempdir().unwrap();
        train(run.path(), dtype, ranks, stop)
            .or_else(|_| train(run.path(), dtype, ranks, 99))
            .unwrap();
        let exported = ["best", "best.averaged", "latest", "latest.averaged"].map(|name| {
            let weights = read_weights(run.path().join(format!("{name}.safetensors"))).unwrap();
            assert_eq!(weights["w"].dtype(), dtype);
            weights["w"].to_scalar().unwrap()
        });
        assert_eq!(exported, [2.0, 1.5, 4.0, 3.125]);
        Saved::latest(&run).unwrap().verify().unwrap();
    }
}

#[test]
fn equal_runs_export_equal_bytes_however_often_they_were_stopped() {
    let runs = [99, 3].map(|stop| {
        let run = tempfile::tempdir().unwrap();
        train(run.path(), DType::F32, 1, stop)
            .or_else(|_| train(run.path(), DType::F32, 1, 99))
            .unwrap();
        let read = |name| std::fs::read(run.path().join(name)).unwrap();
        ["best.safetensors", "latest.averaged.safetensors"].map(read)
    });
    assert_eq!(runs[0], runs[1]);
}

struct Distillation<M> {
    model: M,
    teacher: M,
}

persist_fields!([M: Persist] Distillation<M> { model, teacher });

fn saved(state: impl Persist) -> tempfile::TempDir {
    let run = tempfile::tempdir().unwrap();
    let engine = Engine::new(Host::new(), state, |_, _: &u8| Ok(()));
    engine.with(Checkpoint::in_dir(run.path())).unwrap().run([0], Limit::epochs(1)).unwrap();
    run
}

#[test]
fn each_model_is_exported_whole_and_old_keys_keep_their_names() {
    let [model, teacher] = [1.0, 2.0].map(|slope| LineModel::new(Host::new(), slope, 0.0));
    let run = saved(Distillation { model: model.clone(), teacher: teacher.clone() });
    let file = run.path().join("latest.safetensors");
    assert_eq!(
        Vec::from_iter(read_weights(&file).unwrap().into_keys()).join(" "),
        "intercept slope teacher.intercept teacher.slope teacher.updates updates"
    );
    for (name, expected) in [("model", model), ("teacher", teacher)] {
        assert_eq!(read_weights_of(&file, name).unwrap(), expected.read_weights().unwrap());
    }
}

#[test]
fn state_without_roles_is_exported_as_in_format_1() {
    let [model, teacher] = [1.0, 2.0].map(|value| Numbers::new(DType::F32, value));
    let run = saved(Distillation { model: model.clone(), teacher });
    assert_eq!(read_weights(&run).unwrap(), model.read_weights().unwrap());
}

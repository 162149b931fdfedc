//! State that says what it is, and passes between the disk and the ranks one tensor at a time.

use firebox::checkpoint::{Saved, read_weights, read_weights_into};
use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{Host, HostTensor, Record, Result, Role};
use firebox_core::testing::LineModel;

use crate::support::{assert_fails, failing_at};

/// Large enough to travel on its own.
fn filled(value: usize) -> HostTensor {
    vec![value as f32; 5000].into()
}

/// Keeps its record as it is, after reading as much of it as its rank likes.
struct Hoard {
    rank: usize,
    record: Record,
}

impl Persist for Hoard {
    fn save(&self) -> Result<Record> {
        Ok(self.record.clone())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let shared = record.child("model")?.tensors().values();
        assert!(shared.rev().take(self.rank).all(|tensor| tensor.bytes().len() == 20_000));
        self.record = record.clone();
        Ok(())
    }
}

fn record_of(rank: usize) -> Record {
    let model = (Record::new().with_role(Role::Weight).shared())
        .with_tensors([("a".into(), filled(10)), ("b".into(), filled(20))])
        .with_role_of("b", Role::FrozenWeight);
    let own = Record::new().with_role(Role::Gradient).with_tensor("a", filled(rank));
    Record::new().with_child("model", model).with_child("pending", own)
}

#[test]
fn ranks_may_read_their_state_in_any_order_or_only_after_the_resume() {
    for in_background in [true, false] {
        let run = tempfile::tempdir().unwrap();
        let on_ranks = |record: fn(usize) -> Record, stop| {
            Communicator::run_threads(3, |ranks| {
                let rank = ranks.rank();
                // Only rank 0 has the folder.
                let folder = if rank == 0 { run.path().into() } else { run.path().join("absent") };
                let checkpoint = Checkpoint::in_dir(folder).every(1);
                let checkpoint =
                    if in_background { checkpoint } else { checkpoint.without_background_saves() };
                let engine =
                    Engine::new(Host::new(), Hoard { rank, record: record(rank) }, |_, _: &u8| {
                        Ok(())
                    });
                let mut engine =
                    failing_at(stop, engine).with_communicator(ranks).with(checkpoint)?;
                engine.run(0..3, Limit::epochs(1))?;
                Ok(engine.into_user().record)
            })
        };
        assert_fails(on_ranks(record_of, 3), "the power is out");
        let loaded = on_ranks(|_| Record::new(), 99).unwrap();
        assert!(!run.path().join("absent").exists());
        drop(run);
        assert!(loaded == [0, 1, 2].map(record_of));
    }
}

#[test]
fn without_background_saves_a_checkpoint_is_there_before_the_next_step() {
    let run = tempfile::tempdir().unwrap();
    let engine = Engine::new(Host::new(), (), |cx, _: &u8| {
        assert_eq!(Saved::latest(&run)?.summary().iteration, cx.iteration() - 1);
        Ok(())
    });
    let checkpoint = Checkpoint::in_dir(run.path()).every(1).without_background_saves();
    engine.with(checkpoint).unwrap().run(0..20, Limit::epochs(1)).unwrap();
}

#[test]
fn weights_are_read_straight_into_a_model() {
    let run = tempfile::tempdir().unwrap();
    let line = |slope| LineModel::new(Host::new(), slope, 0.0);
    let engine = Engine::new(Host::new(), line(3.0), |_, _: &u8| Ok(()));
    engine.with(Checkpoint::in_dir(run.path())).unwrap().run([0], Limit::epochs(1)).unwrap();
    let mut model = line(0.0);
    read_weights_into(&run, &mut model).unwrap();
    assert_eq!(model.read_weights().unwrap(), read_weights(&run).unwrap());
    assert_eq!(model.module().forward(1.0), 3.0);
}

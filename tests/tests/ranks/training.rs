//! Adding the communicator does not change what is learned.

use std::cell::Cell;
use std::rc::Rc;

use firebox::dist::Communicator;
use firebox::events::{EPOCH_COMPLETED, ITERATION_COMPLETED};
use firebox::{Engine, Host, Limit, Loader, Result, Weights};
use firebox_core::internal::scope;

use crate::launch::passes;
use crate::line::{assert_close, assert_same_on_all, fit, learner, line, loader, plain};

/// Items and batch sizes: even, uneven, a short last batch, and one with fewer items than ranks.
const SHAPES: [(usize, usize); 5] = [(24, 6), (21, 7), (23, 5), (17, 8), (1, 4)];

#[test]
fn ranks_learn_what_one_process_does_however_the_batches_divide() {
    passes(&[2, 3], |ours| {
        for (items, batch_size) in SHAPES {
            for (group, max_norm) in [(1, f64::INFINITY), (2, f64::INFINITY), (3, 0.5)] {
                let train = |ours: &Communicator| -> Result<_> {
                    let mut trainer =
                        fit(ours, learner(ours).accumulate(group).clip_norm(max_norm))?;
                    trainer.run(loader(items, batch_size), Limit::epochs(3))?;
                    Ok((line(&trainer), trainer.user().updates()))
                };
                let (shared, alone) = (train(&ours)?, train(&Communicator::lone())?);
                assert_close(&shared.0, &alone.0);
                assert_eq!(shared.1, alone.1);
                assert_same_on_all(&ours, shared);
            }
        }
        Ok(())
    });
}

#[test]
fn the_ranks_slices_make_up_the_batches_of_one_process() {
    passes(&[3], |ours| {
        for (items, batch_size) in SHAPES {
            let batches = |ours: &Communicator| -> Result<_> {
                let engine = Engine::new(Host::new(), Vec::new(), |cx, slice: &Vec<u8>| {
                    let counted = if cx.is_filler() { &[][..] } else { slice };
                    let batch = cx.communicator().all_gather("slices", counted)?.concat();
                    cx.user.push(batch);
                    Ok(())
                });
                let mut engine = engine.with_seed(5).with_communicator(ours.clone());
                let loader = Loader::new(Vec::from_iter(0..items as u8), batch_size);
                engine.run(loader.shuffle().workers(ours.rank()), Limit::epochs(2))?;
                Ok(engine.into_user())
            };
            assert_eq!(batches(&ours)?, batches(&Communicator::lone())?);
        }
        Ok(())
    });
}

#[test]
fn buffers_are_those_of_rank_zero_after_each_epoch() {
    passes(&[2], |ours| {
        let mut trainer = plain(&ours)?;
        trainer.on(ITERATION_COMPLETED, |cx| {
            let own = vec![100.0 * (cx.communicator().rank() + 1) as f64];
            Ok(cx.user.model_mut().replace_weights([("updates".into(), own.into())].into())?)
        })?;
        trainer.on(EPOCH_COMPLETED, |cx| {
            assert_eq!(cx.user.model().weights()?["updates"].to_scalar()?, 100.0);
            Ok(())
        })?;
        trainer.run(loader(8, 4), Limit::epochs(2)).map(drop)
    });
}

#[test]
fn each_rank_draws_its_own_random_numbers() {
    passes(&[2], |ours| {
        let engine = Engine::new(Host::new(), (), |cx, _: &u8| {
            for drawn in [cx.backend().random(), cx.rng("noise").uniform()] {
                let all = cx.communicator().all_gather("drawn", &drawn.to_le_bytes())?;
                assert_ne!(all[0], all[1]);
            }
            Ok(())
        });
        engine.with_communicator(ours).run([0, 1], Limit::epochs(1)).map(drop)
    });
}

#[test]
fn an_iteration_costs_one_collective_and_an_update_one_more() {
    #[derive(Default)]
    struct Collectives(Cell<u64>);

    impl scope::Observer for Collectives {
        fn enter(&self, name: &str) {
            self.0.set(self.0.get() + u64::from(name == scope::COLLECTIVE));
        }

        fn exit(&self) {}
    }

    passes(&[2], |ours| {
        let collectives = |iterations, group| -> Result<u64> {
            let counter = Rc::new(Collectives::default());
            let _observation = scope::observe(counter.clone());
            let mut trainer = fit(&ours, learner(&ours).accumulate(group))?;
            trainer.run(loader(60, 2), Limit::iterations(iterations))?;
            Ok(counter.0.get())
        };
        assert_eq!(collectives(20, 1)? - collectives(10, 1)?, 10 + 10);
        assert_eq!(collectives(20, 5)? - collectives(10, 5)?, 10 + 2);
        Ok(())
    });
}

//! One rank's trouble ends the whole job, with a message that names the rank. Unless a test sets
//! one, the timeout is ten minutes, so these jobs end because the other ranks were told.

use firebox::dist::Communicator;
use firebox::events::{ERROR, ITERATION_STARTED, STARTED};
use firebox::{Data, Engine, Host, Limit, Loader, Result, bail};

use crate::launch::{Outcome, as_child, child, fails};
use crate::line::{learner, loader, plain, points};

/// Trains, while rank 1 does `trouble` before its third step.
pub(crate) fn train_with(ours: &Communicator, trouble: impl Fn() -> Result<()>) -> Result<()> {
    let mut trainer = plain(ours)?;
    trainer.on(ITERATION_STARTED.once(3), |_| {
        if ours.rank() == 1 { Ok(trouble()?) } else { Ok(()) }
    })?;
    trainer.run(loader(30, 6), Limit::epochs(2)).map(drop)
}

#[test]
fn an_error_in_a_handler_ends_the_job() {
    fails(3, "at epoch 1, iteration 3: out of paper", |ours| {
        let error = train_with(&ours, || bail!("out of paper")).unwrap_err();
        assert!(ours.rank() == 1 || error.to_string().contains("rank 1 failed: "), "{error}");
        Err(error)
    });
}

#[test]
fn a_batch_that_cannot_be_loaded_ends_the_job() {
    fails(2, "cannot batch the items [2, 3]: unreadable", |ours| {
        let loader = Loader::new(points(8), 4).workers(1).collate(|batch| {
            if batch.contains(&points(3)[2]) { bail!("unreadable") } else { Ok(batch) }
        });
        plain(&ours)?.run(loader, Limit::epochs(1)).map(drop)
    });
}

#[test]
fn a_panic_ends_the_job() {
    fails(2, "a bug", |ours| {
        let error = train_with(&ours, || panic!("a bug")).unwrap_err();
        assert!(error.to_string().contains(": rank 1 "), "{error}");
        Err(error)
    });
}

#[test]
fn a_collective_of_its_own_ends_the_job() {
    fails(3, r#"rank 1 called barrier "mine""#, |ours| train_with(&ours, || ours.barrier("mine")));
}

#[test]
fn an_error_that_one_rank_would_recover_from_alone_ends_the_job() {
    fails(2, "only here", |ours| {
        let mut trainer = plain(&ours)?;
        trainer.on_rank(1, ITERATION_STARTED.once(2), |_| bail!("only here"))?;
        trainer.on(ERROR, |cx| {
            cx.recover();
            Ok(())
        })?;
        Err(trainer.run(loader(30, 6), Limit::epochs(2)).unwrap_err())
    });
}

#[test]
fn a_collective_in_a_handler_for_one_rank_ends_the_job() {
    fails(2, "the other ranks skip this code", |ours| {
        let mut trainer = plain(&ours)?;
        trainer.on_rank(0, STARTED, |cx| Ok(cx.communicator().barrier("alone")?))?;
        trainer.run(loader(4, 2), Limit::epochs(1)).map(drop)
    });
}

#[test]
fn a_stream_that_ends_before_the_others_ends_the_job() {
    fails(2, r#"rank 1 called barrier "the end of the data""#, |ours| {
        let batches = || vec![points(2); 4 - ours.rank()];
        plain(&ours)?.run(Data::stream(batches), Limit::epochs(1)).map(drop)
    });
}

/// The message of a job on threads that is refused before any event.
fn refusal(rank: impl Fn(Communicator) -> Result<firebox::Outcome> + Sync) -> String {
    Communicator::run_threads(2, rank).unwrap_err().to_string()
}

#[test]
fn ranks_that_set_out_on_different_runs_are_refused() {
    let check = |message: &str, rank_one: (u64, usize, u64)| {
        let error = refusal(|ours| {
            let (seed, items, epochs) = [(0, 8, 1), rank_one][ours.rank()];
            plain(&ours)?.with_seed(seed).run(loader(items, 4), Limit::epochs(epochs))
        });
        assert!(error.contains(message), "{error}");
    };
    check("rank 0 has the seed 0 and rank 1 has the seed 1", (1, 8, 1));
    check("and rank 1 has epochs of 3 iterations", (0, 9, 1));
    check("and rank 1 runs for 2 epochs", (0, 8, 2));
}

#[test]
fn a_batch_smaller_than_the_number_of_ranks_is_refused() {
    let error = refusal(|ours| plain(&ours)?.run(loader(8, 1), Limit::epochs(1)));
    assert!(error.contains("a batch of 1 cannot be shared among 2 ranks"), "{error}");
}

#[test]
fn a_handler_for_a_rank_that_the_job_lacks_is_an_error() {
    let error = refusal(|ours| {
        let mut trainer = plain(&ours)?;
        trainer.on_rank(2, STARTED, |_| Ok(()))?;
        trainer.run(loader(4, 2), Limit::epochs(1))
    });
    assert!(error.contains("there is no rank 2 in a world of size 2"), "{error}");
}

#[test]
fn a_program_without_the_communicator_does_not_run_as_several_copies() {
    fails(2, "its engine has no communicator", |_| {
        Engine::new(Host::new(), (), |_, _: &u8| Ok(())).run([0], Limit::epochs(1)).map(drop)
    });
}

#[test]
fn a_loop_of_ones_own_does_not_run_as_several_copies() {
    fails(2, "its learner has not joined them", |ours| {
        let mut learner = learner(&ours);
        learner.optimize(learner.module().loss(&points(2))).map(drop)
    });
}

#[test]
fn several_ranks_with_no_transport_do_not_train() {
    as_child(|| plain(&Communicator::from_env()?)?.run(loader(4, 2), Limit::epochs(1)).map(drop));
    let outcome = Outcome::of(child().envs([("RANK", "1"), ("WORLD_SIZE", "2")]));
    outcome.assert_failed_with("there is no transport to the other ranks");
}

use firebox_core::Host;
use firebox_data::Loader;
use firebox_dist::Communicator;
use firebox_engine::{Engine, Limit};
use firebox_events::ITERATION_COMPLETED;

use crate::support::{at, numbers, pass};

/// Keeps each batch but the fillers.
fn collector() -> Engine<'static, Host, Vec<Vec<usize>>, Vec<usize>, ()> {
    Engine::new(Host::new(), Vec::new(), |cx, batch: &Vec<usize>| {
        if !cx.is_filler() {
            assert_eq!(cx.batch_size(), Some(batch.len()));
            cx.user.push(batch.clone());
        }
        Ok(())
    })
}

#[test]
fn passes_follow_the_engines_seed_and_carry_over_between_epochs() {
    let loader = numbers(67, 8).shuffle().drop_last().workers(2);
    let mut engine = collector().with_seed(4);
    engine.run(loader.clone(), Limit::epochs(5).epoch_length(10)).unwrap();
    let passes =
        (0..7).flat_map(|number| pass(loader.clone(), at(|p| (p.seed, p.pass) = (4, number))));
    assert_eq!(engine.into_user(), Vec::from_iter(passes.take(50)));
}

#[test]
fn a_longer_run_meets_new_orders_and_a_repeated_one_the_same() {
    let loader = numbers(20, 20).shuffle();
    let mut engine = collector();
    for epochs in [1, 2, 2] {
        engine.run(loader.clone(), Limit::epochs(epochs)).unwrap();
    }
    let orders = engine.into_user();
    assert!(orders[0] != orders[1] && orders[..2] == orders[2..]);
}

#[test]
fn a_handler_can_switch_to_another_loader() {
    let mut engine = collector();
    let handler = engine.on(ITERATION_COMPLETED.once(35), |cx| {
        cx.set_data(Loader::new(Vec::from_iter(100..160), 3).workers(2));
        Ok(())
    });
    handler.unwrap();
    engine.run(numbers(40, 4).workers(2), Limit::epochs(10)).unwrap();
    let first = (0..40).cycle().take(35 * 4);
    assert_eq!(
        engine.user().concat(),
        Vec::from_iter(first.chain((100..160).cycle().take(65 * 3)))
    );
}

#[test]
fn training_ranks_keep_step_through_a_last_batch_that_is_too_short() {
    let shares = Communicator::run_threads(3, |communicator| {
        let mut engine = collector().with_communicator(communicator);
        engine.run(numbers(5, 4), Limit::epochs(1))?;
        Ok((engine.state().iteration(), engine.user().concat()))
    });
    assert_eq!(shares.unwrap(), [(2, vec![0, 1, 4]), (2, vec![2]), (2, vec![3])]);
}

#[test]
fn an_evaluating_rank_may_have_no_share() {
    let shares = Communicator::run_threads(3, |communicator| {
        let trainer = Engine::new(Host::new(), (), |cx, _: &u8| {
            let mut evaluator = collector();
            firebox_engine::internal::evaluate_on(&mut evaluator, cx.communicator());
            evaluator.run(numbers(2, 4), Limit::epochs(1))?;
            Ok((evaluator.state().epoch(), evaluator.user().concat()))
        });
        let mut trainer = trainer.with_communicator(communicator);
        trainer.run([0], Limit::epochs(1))?;
        Ok(trainer.output().unwrap().clone())
    });
    assert_eq!(shares.unwrap(), [(1, vec![0]), (1, vec![1]), (1, vec![])]);
}

use std::collections::BTreeSet;

use firebox_core::{Backend, Host};
use firebox_engine::{Data, Engine, Limit};
use firebox_events::{EPOCH_COMPLETED, EPOCH_STARTED, ITERATION_COMPLETED, ITERATION_STARTED};

type Trainer = Engine<'static, Host, Vec<u64>, u64, ()>;

/// Its step keeps the batch, a number from the backend and one from a stream.
fn trainer(backend: &Host, seed: u64) -> Trainer {
    let trainer: Trainer = Engine::new(backend.clone(), Vec::new(), |cx, &batch| {
        cx.user.extend([batch, cx.backend().random().to_bits(), cx.rng("noise").bits()]);
        Ok(())
    });
    trainer.with_seed(seed)
}

fn random_batches(backend: &Host) -> Data<'static, u64> {
    let backend = backend.clone();
    Data::once(std::iter::repeat_with(move || backend.random().to_bits()))
}

fn draws(mut trainer: Trainer, data: Data<'static, u64>) -> Vec<u64> {
    trainer.run(data, Limit::epochs(3).epoch_length(4)).unwrap();
    trainer.into_user()
}

fn are_distinct(numbers: &[u64]) -> bool {
    BTreeSet::from_iter(numbers).len() == numbers.len()
}

#[test]
fn one_seed_gives_the_same_numbers_and_another_gives_none_of_them() {
    let backend = Host::new();
    for data in [random_batches, |_: &Host| Data::generate(|stream| Ok(stream.bits()))] {
        let [first, again, other] =
            [34, 34, 42].map(|n| draws(trainer(&backend, n), data(&backend)));
        assert_eq!((first.len(), &first), (36, &again));
        assert!(are_distinct(&[first, other].concat()));
    }
}

#[test]
fn an_evaluator_leaves_the_trainers_numbers_untouched() {
    let backend = Host::new();
    let (mut evaluating, device) = (trainer(&backend, 1), backend.clone());
    let events = EPOCH_STARTED | ITERATION_STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED;
    let handler = evaluating.on(events, move |_| {
        assert_eq!(draws(trainer(&device, 0), random_batches(&device)).len(), 36);
        Ok(())
    });
    handler.unwrap();
    let alone = draws(trainer(&backend, 1), random_batches(&backend));
    assert_eq!(draws(evaluating, random_batches(&backend)), alone);
}

#[test]
fn without_reseeding_the_backend_is_left_alone() {
    let (backend, twin) = (Host::new(), Host::new());
    backend.seed(5);
    twin.seed(5);
    let draws = draws(trainer(&backend, 1).without_reseeding(), Data::none());
    assert!(draws.chunks(3).all(|step| step[1] == twin.random().to_bits()));
}

#[test]
fn a_stream_depends_on_its_purpose_and_not_on_earlier_draws() {
    let mut engine = Engine::new(Host::new(), (), |cx, _: &u8| {
        Ok(["a", "b", "a"].map(|purpose| cx.rng(purpose).bits()))
    });
    engine.run([0], Limit::epochs(1)).unwrap();
    let [a, b, again] = *engine.output().unwrap();
    assert!(a == again && a != b);
}

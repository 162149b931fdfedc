use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::mpsc;

use firebox_core::Host;
use firebox_engine::{Data, Engine, IntoData, Limit, Outcome};
use firebox_events::{
    DATA_EXHAUSTED, ERROR, Event, GET_BATCH_STARTED, ITERATION_COMPLETED, ITERATION_STARTED,
};

use crate::support::{Shorthand, diary, message};

/// The batches of two epochs.
fn batches<Kind>(data: impl IntoData<'static, u32, Kind>) -> String {
    let mut engine = diary();
    engine.run(data, Limit::epochs(2)).unwrap();
    engine.notes()
}

#[test]
fn collections_and_iterators_that_can_be_cloned_start_again() {
    assert_eq!(batches(vec![1, 2]), "1 2 1 2");
    assert_eq!(batches(1..=2), "1 2 1 2");
    assert_eq!(batches(VecDeque::from([1, 2])), "1 2 1 2");
    assert_eq!(batches(BTreeSet::from([2, 1])), "1 2 1 2");
    assert_eq!(batches((1..5).filter(|n| n % 2 == 0)), "2 4 2 4");
}

#[test]
fn any_other_iterator_is_read_once() {
    let (sender, receiver) = mpsc::channel();
    (1..=2).try_for_each(move |batch| sender.send(batch)).unwrap();
    assert_eq!(batches(Data::once(receiver)), "1 2");
}

#[test]
fn data_can_be_borrowed() {
    let samples = [1, 2, 3, 4, 5];
    let mut chunks = samples.chunks(2);
    let mut engine = Engine::new(Host::new(), 0, |cx, batch: &&[u32]| {
        *cx.user += batch.iter().sum::<u32>();
        Ok(())
    });
    engine.run(&mut chunks, Limit::iterations(2)).unwrap();
    assert_eq!(engine.into_user(), 10);
    assert_eq!(chunks.next(), Some(&[5][..]), "no batch is fetched beyond the limit");
}

#[test]
fn a_run_can_be_repeated_on_all_data_that_can_be_read_again() {
    let twice = |data: Data<'static, u32>| {
        let (mut engine, limit) = (diary(), Limit::epochs(1).epoch_length(2));
        engine.run(data, limit)?;
        engine.run_again(limit).map(|_| engine.notes())
    };
    assert_eq!(twice([1, 2].into_data()).unwrap(), "1 2 1 2");
    assert_eq!(twice((1..).into_data()).unwrap(), "1 2 1 2");
    assert_eq!(twice(Data::none()).unwrap(), "0 0 0 0");
    assert!(message(twice(Data::once(1..))).ends_with("which can be read only once"));
    assert!(message(diary().run_again(Limit::epochs(1))).contains("has not run yet"));
}

#[test]
fn an_endless_iterator_goes_on_after_a_cut_epoch_and_in_a_longer_run() {
    let mut engine = diary();
    engine.at(ITERATION_COMPLETED.once(1), |cx| cx.terminate_epoch());
    engine.run(1.., Limit::iterations(3)).unwrap();
    engine.run_again(Limit::iterations(5)).unwrap();
    assert_eq!(engine.notes(), "1 2 3 4 5");
}

#[test]
fn a_batch_that_cannot_be_read_is_an_error_that_a_run_can_get_past() {
    let data = || Data::try_stream(|| Ok([Ok(1), Err(io::Error::other("torn")), Ok(3)]));
    let (mut engine, limit) = (diary(), Limit::iterations(2));
    let failure = message(engine.run(data(), limit));
    assert_eq!(failure, "cannot fetch a batch after epoch 1, iteration 1: torn");

    let mut engine = diary();
    engine.at(ERROR, |cx| cx.recover());
    engine.run(data(), limit).unwrap();
    assert_eq!(engine.notes(), "1 3");
}

#[test]
fn a_handler_can_replace_the_batch_with_one_of_its_own() {
    let (mut engine, mut others) = (diary(), [7, 8].into_iter().cycle());
    engine.at(ITERATION_STARTED.after(1), move |cx| cx.set_batch(others.next().unwrap()));
    engine.run(0..4, Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "0 7 8 7");
}

#[test]
fn an_iteration_limit_on_data_that_has_dried_up_is_an_error() {
    for (data, point) in [(Data::once(1..3), "iteration 2"), (Data::stream(|| []), "iteration 0")] {
        let failure = message(diary().run(data, Limit::iterations(5)));
        assert!(failure.starts_with("16 epochs in a row had no batch"), "{failure}");
        assert!(failure.ends_with(&format!("{point}, short of 5 iterations")), "{failure}");
    }
}

#[test]
fn a_filter_matches_a_fetch_once_even_if_it_finds_nothing() {
    let mut engine = diary();
    engine.note(GET_BATCH_STARTED.once(2), "fetch");
    engine.run(Data::stream(|| [1, 2]), Limit::epochs(2)).unwrap();
    assert_eq!(engine.notes(), "1 2 fetch 1 2");
}

#[test]
fn a_fetch_is_announced_once_whatever_happens_when_the_data_runs_out() {
    let mut engine = diary();
    engine.note(GET_BATCH_STARTED, "fetch");
    engine.at(DATA_EXHAUSTED, |cx| {
        cx.fire(Event::custom("refill")).unwrap();
        cx.interrupt();
    });
    assert_eq!(engine.run([1], Limit::epochs(2)).unwrap(), Outcome::Interrupted);
    assert_eq!(engine.run_again(Limit::default()).unwrap(), Outcome::Finished);
    assert_eq!(engine.notes(), "fetch 1 fetch 1");
}

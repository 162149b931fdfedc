use std::sync::Arc;
use std::thread;
use std::time::Duration;

use firebox_data::Loader;
use firebox_engine::{Position, Source};

use crate::support::{Watched, at, numbers, pass};

#[test]
fn the_batches_are_the_same_for_any_number_of_workers() {
    let loader = numbers(45, 4).shuffle().augment(|item, stream| {
        // Workers finish out of turn.
        thread::sleep(Duration::from_micros(stream.below(200) as u64));
        item * 1000 + stream.below(1000)
    });
    let position = at(|p| (p.seed, p.pass) = (9, 1));
    let expected = pass(loader.clone(), position);
    for (workers, ahead) in [(1, 1), (2, 2), (3, 1), (5, usize::MAX), (12, 2), (256, 2)] {
        assert_eq!(pass(loader.clone().workers(workers).prefetch(ahead), position), expected);
    }
}

#[test]
fn batches_are_collated_on_the_workers_if_there_are_any() {
    let loader = numbers(3, 1).collate(|_| Ok(thread::current().id()));
    let here = thread::current().id();
    assert_eq!(pass(loader.clone(), Position::default()), [here; 3]);
    let threads = pass(loader.workers(2), Position::default());
    assert!(!threads.contains(&here) && threads[0] != threads[1] && threads[0] == threads[2]);
}

#[test]
fn workers_load_ahead_up_to_their_bound_and_no_further() {
    for (workers, ahead, taken) in [(1, 1, 0), (3, 2, 0), (3, 2, 4), (2, 5, 1)] {
        let dataset = Watched::new(100);
        let mut loader = Loader::new(dataset.clone(), 1).workers(workers).prefetch(ahead);
        loader.open(&Position::default()).unwrap();
        for _ in 0..taken {
            loader.next().unwrap();
        }
        let bound = taken + workers * ahead;
        dataset.read(bound);
        // Time for a worker to go too far, if it can.
        thread::sleep(Duration::from_millis(20));
        assert_eq!(dataset.read(0), Vec::from_iter(0..bound));
    }
}

#[test]
fn dropping_a_loader_in_mid_pass_ends_its_waiting_workers() {
    let dataset = Watched::new(1000);
    let mut batches = Loader::new(dataset.clone(), 1).workers(4).batches().unwrap();
    assert_eq!(batches.next().unwrap().unwrap(), [0]);
    dataset.read(9);
    drop(batches);
    assert_eq!((Arc::strong_count(&dataset), dataset.read(0).len()), (1, 9));
}

#[test]
fn opening_again_in_mid_pass_forgets_what_was_loaded_ahead() {
    let mut loader = numbers(9, 2).workers(2);
    loader.open(&at(|p| p.offset = 2)).unwrap();
    assert_eq!(loader.next().unwrap().unwrap(), [4, 5]);
    assert_eq!(pass(loader, Position::default()).concat(), Vec::from_iter(0..9));
}

use std::io;

use firebox_core::{BoxError, Host};
use firebox_data::{Dataset, Loader};
use firebox_engine::{Engine, Limit, Position, Source};

use crate::support::{Numbers, at, numbers};

/// Ten numbers, but for the 5, which the function gives.
struct Flawed(fn() -> Result<usize, BoxError>);

impl Dataset for Flawed {
    type Item = usize;

    fn len(&self) -> usize {
        10
    }

    fn get(&self, index: usize) -> Result<usize, BoxError> {
        if index == 5 { (self.0)() } else { Ok(index) }
    }
}

/// Checks the error of a run, which must be the same with and without workers.
#[track_caller]
fn check_error(loader: Numbers, expected: &str) {
    for workers in [0, 1, 3] {
        let mut engine = Engine::new(Host::new(), (), |_, _: &Vec<usize>| Ok(()));
        let error = engine.run(loader.clone().workers(workers), Limit::epochs(1)).unwrap_err();
        let place = "cannot fetch a batch after epoch 1, iteration 2";
        assert_eq!(error.to_string(), format!("{place}: {expected}"));
    }
}

#[test]
fn an_error_comes_back_in_its_turn_with_the_items_index() {
    let loader = Loader::new(Flawed(|| Err(io::Error::other("torn").into())), 2);
    check_error(loader, "cannot load item 5: torn");
}

#[test]
fn a_panic_comes_back_in_its_turn_with_the_items_index() {
    let of = |flaw| Loader::new(Flawed(flaw), 2);
    check_error(of(|| panic!("torn")), "cannot load item 5: panicked: torn");
    check_error(of(|| std::panic::panic_any(1)), "cannot load item 5: panicked: no message");
    let augmented =
        numbers(10, 2).augment(|item, _| if item == 5 { panic!("{item}!") } else { item });
    check_error(augmented, "cannot load item 5: panicked: 5!");
}

#[test]
fn a_failure_to_collate_names_the_items() {
    let failing = numbers(10, 2).collate(|b| if b[0] == 4 { Err("ragged".into()) } else { Ok(b) });
    check_error(failing, "cannot batch the items [4, 5]: ragged");
    let panicking = numbers(10, 2).collate(|b| if b[0] == 4 { panic!("ragged") } else { Ok(b) });
    check_error(panicking, "cannot batch the items [4, 5]: panicked: ragged");
}

#[test]
fn a_shuffled_items_index_is_its_place_in_the_dataset_and_the_pass_goes_on() {
    let loader = Loader::new(Flawed(|| Err(io::Error::other("torn").into())), 2);
    let batches = loader.shuffle().workers(2).batches().unwrap();
    let (good, mut bad): (Vec<_>, Vec<_>) = batches.partition(Result::is_ok);
    assert_eq!((good.len(), bad.len()), (4, 1));
    let error = bad.remove(0).unwrap_err();
    assert_eq!(error.to_string(), "cannot load item 5: torn");
    assert!(error.find::<io::Error>().is_some());
}

#[test]
fn bad_settings_are_refused_on_opening() {
    let (loader, start) = (|| numbers(10, 2), Position::default());
    for (mut loader, position, expected) in [
        (numbers(10, 0), start, "the batch size must be 1 or more"),
        (loader().prefetch(0), start, "prefetch 1 batch or more"),
        (loader().workers(257), start, "at most 256 workers, not 257"),
        (loader(), at(|p| p.offset = 6), "cannot seek to batch 6 in a pass of 5"),
        (loader(), at(|p| p.world_size = 0), "there is no rank 0 among 0"),
        (loader(), at(|p| (p.world_size, p.in_lockstep) = (3, true)), "shared among 3 ranks"),
    ] {
        let message = loader.open(&position).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert!(loader.next().is_err());
    }
}

#[test]
fn a_loader_with_no_batch_is_refused_with_its_settings() {
    let mut engine = Engine::new(Host::new(), (), |_, _: &Vec<usize>| Ok(()));
    let error = engine.run(numbers(3, 8).drop_last(), Limit::epochs(1)).unwrap_err();
    assert!(error.to_string().starts_with("cannot run on 3 items in batches of 8, full batches"));
}

use std::{fs, panic, thread};

use firebox_core::{Result, bail};
use firebox_dist::{Communicator, Launcher, World, all_rank_call, rank_call, rank_zero_call};

use crate::launch::{Outcome, as_child, child, fails, passes, passes_in_folder};

fn print_rank() {
    println!("printed by {}", World::current().unwrap().rank());
}

/// Who prints, when `main` runs in two processes as torchrun would start them.
fn printers(main: impl FnOnce() -> Result<Option<()>>) -> Vec<String> {
    as_child(|| main().map(drop));
    let printed_by = |rank| {
        let variables = [("RANK", rank), ("LOCAL_RANK", rank), ("WORLD_SIZE", "2")];
        let outcome = Outcome::of(child().envs(variables));
        outcome.assert_finished(1);
        Some(outcome.text.split_once("printed by ")?.1[..1].to_owned())
    };
    ["0", "1"].into_iter().filter_map(printed_by).collect()
}

fn as_rank_one<T>(call: impl FnOnce() -> T) -> T {
    World::new(1, 2).unwrap().enter(call)
}

fn is_called() -> bool {
    rank_zero_call(|| ()).unwrap().is_some()
}

#[test]
fn only_the_process_of_rank_zero_makes_the_call() {
    assert_eq!(printers(|| rank_zero_call(print_rank)), ["0"]);
}

#[test]
fn in_the_scope_every_process_makes_the_call_under_its_true_rank() {
    assert_eq!(printers(|| all_rank_call(|| rank_zero_call(print_rank))), ["0", "1"]);
}

#[test]
fn any_one_process_can_be_chosen() {
    assert_eq!(printers(|| rank_call(1, print_rank)), ["1"]);
}

#[test]
fn a_call_for_a_rank_that_does_not_exist_is_an_error() {
    let error = as_rank_one(|| rank_call(2, || ())).unwrap_err();
    assert_eq!(error.to_string(), "there is no rank 2 in a world of size 2");
    assert!(World::new(0, 0).is_err());
}

#[test]
fn scopes_nest() {
    as_rank_one(|| {
        all_rank_call(|| {
            assert!(all_rank_call(is_called));
            assert!(is_called());
        });
        assert!(!is_called());
    });
}

#[test]
fn a_panic_ends_the_scope() {
    as_rank_one(|| {
        assert!(panic::catch_unwind(|| all_rank_call(|| panic!("in the scope"))).is_err());
        assert!(!is_called());
    });
}

#[test]
fn the_scope_stays_in_its_thread() {
    assert!(!all_rank_call(|| thread::spawn(|| as_rank_one(is_called)).join().unwrap()));
}

#[test]
fn an_entered_world_gives_way_to_the_one_before() {
    let inner = World::new(2, 4).unwrap().with_local_rank(0);
    as_rank_one(|| {
        assert_eq!(inner.enter(World::current).unwrap(), inner);
        assert_eq!(World::current().unwrap().rank(), 1);
    });
}

#[test]
fn the_world_and_the_communicator_agree() {
    passes(&[1, 3], |ours| {
        let world = World::current()?;
        assert_eq!((world.rank(), world.size()), (ours.rank(), ours.size()));
        assert_eq!(world.local_rank(), Some(ours.rank()));
        assert!(matches!(world.launcher(), Launcher::Threads | Launcher::OpenMpi));
        // A second handle shares the first one's count of collectives.
        let handle = if ours.rank() == 0 { Communicator::from_env()? } else { ours.clone() };
        handle.barrier("first")?;
        ours.barrier("second")
    });
}

#[test]
fn a_collective_for_one_rank_is_refused_at_once() {
    passes(&[2], |ours| {
        let barrier = || ours.barrier("inside");
        for result in [rank_zero_call(barrier)?, rank_zero_call(|| all_rank_call(barrier))?] {
            assert_eq!(result.is_some(), ours.rank() == 0);
            assert!(result.is_none_or(|call| call.unwrap_err().to_string().contains("never join")));
        }
        all_rank_call(|| rank_zero_call(barrier))?.unwrap()
    });
}

#[test]
fn the_others_find_what_rank_zero_did_first() {
    passes_in_folder(&[3], |ours, folder| {
        let found = ours.rank_zero_first("download", || {
            let found = folder.exists();
            fs::create_dir_all(folder)?;
            Ok(found)
        })?;
        assert_eq!(found, ours.rank() != 0);
        Ok(())
    });
}

#[test]
fn the_others_do_not_follow_a_rank_zero_that_failed() {
    fails(2, "rank 0 failed: no network", |ours| {
        let result = ours.rank_zero_first::<()>("download", || match ours.rank() {
            0 => bail!("no network"),
            _ => panic!("went on without the data"),
        });
        if ours.rank() == 0 { Ok(()) } else { result }
    });
}

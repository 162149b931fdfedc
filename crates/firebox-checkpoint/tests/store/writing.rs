use std::sync::mpsc::channel;
use std::thread;

use firebox_checkpoint::internal::{self, Snapshot, Store};
use firebox_core::internal::late;
use firebox_core::{Error, Result};

use crate::{at, iterations, learner, of_user, save_all};

/// A snapshot that calls `work` when it is saved.
fn saved_after(iteration: u64, work: impl Fn() -> Result<()> + Send + 'static) -> Snapshot {
    let work = std::sync::Mutex::new(work);
    let late = late::record(move || work.lock().unwrap()().map(|()| learner(1.0)));
    of_user(internal::summary(iteration, 1), late)
}

fn poll_until_error(store: &mut Store) -> String {
    std::iter::repeat_with(|| store.poll()).find_map(Result::err).unwrap().to_string()
}

#[test]
fn one_other_thread_does_all_saves() {
    let (run, (tell, told)) = (tempfile::tempdir().unwrap(), channel());
    let snapshots = [1, 2, 3].map(|iteration| {
        let tell = tell.clone();
        saved_after(iteration, move || tell.send(thread::current().id()).map_err(Error::new))
    });
    save_all(Store::open(&run).unwrap(), snapshots);
    let threads = Vec::from_iter(told.try_iter());
    assert_eq!(threads, [threads[0]; 3]);
    assert_ne!(threads[0], thread::current().id());
}

#[test]
fn a_poll_does_not_wait_and_reports_a_failure_once() {
    let (run, (go, gate)) = (tempfile::tempdir().unwrap(), channel());
    let mut store = Store::open(&run).unwrap();
    store.save(saved_after(1, move || gate.recv().unwrap())).unwrap();
    store.poll().unwrap();
    go.send(Err(Error::new("no room"))).unwrap();
    assert!(poll_until_error(&mut store).contains("no room"));
    store.save(at(2)).unwrap();
    drop(store);
    assert_eq!(iterations(&run), [2]);
}

#[test]
fn a_writer_that_panics_is_an_error_and_frees_the_folder() {
    let run = tempfile::tempdir().unwrap();
    let mut store = Store::open(&run).unwrap();
    store.save(at(1)).unwrap();
    store.save(saved_after(2, || panic!("on purpose"))).unwrap();
    assert!(poll_until_error(&mut store).contains("has stopped"));
    assert!(store.save(at(3)).unwrap_err().to_string().contains("has stopped"));
    Store::open(&run).unwrap();
    assert_eq!(iterations(&run), [1]);
}

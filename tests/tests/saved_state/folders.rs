//! A run folder has one writer.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firebox::checkpoint::Saved;
use firebox::prelude::*;

use crate::support::{assert_fails, diary};

#[cfg(unix)]
#[test]
fn a_run_whose_folder_was_removed_does_not_write_into_its_successor() {
    let temporary = tempfile::tempdir().unwrap();
    let (run, mut old) = (temporary.path().join("run"), diary(&temporary.path().join("run")));
    let folder = run.clone();
    let replace = old.on(ITERATION_STARTED.once(1), move |_| {
        fs::remove_dir_all(&folder)?;
        Ok(diary(&folder).run([7], Limit::epochs(1)).map(drop)?)
    });
    assert_fails(replace.and_then(|_| old.run(1..=5, Limit::epochs(1))), "removed or replaced");
    assert_eq!(Saved::latest(&run).unwrap().summary().iteration, 1);
    assert_eq!(diary(&run).run([7], Limit::epochs(1)).unwrap(), Outcome::Finished);
}

fn times_and_contents(path: &Path) -> Vec<(PathBuf, SystemTime, Vec<u8>)> {
    let own = (
        path.into(),
        path.metadata().unwrap().modified().unwrap(),
        fs::read(path).unwrap_or_default(),
    );
    let below = fs::read_dir(path).into_iter().flatten();
    let mut all =
        Vec::from_iter(below.flat_map(|entry| times_and_contents(&entry.unwrap().path())));
    all.push(own);
    all.sort();
    all
}

#[test]
fn a_run_that_trains_nothing_touches_no_file_of_its_folder() {
    let run = tempfile::tempdir().unwrap();
    diary(run.path()).run(1..=3, Limit::epochs(1)).unwrap();
    // As in a folder that was copied, where the stable name is no link.
    let latest = run.path().join("latest.safetensors");
    let weights = fs::read(&latest).unwrap();
    fs::remove_file(&latest).and_then(|()| fs::write(&latest, weights)).unwrap();
    let before = times_and_contents(run.path());
    // File times are coarser than a run this short.
    std::thread::sleep(std::time::Duration::from_millis(30));
    diary(run.path()).run(1..=3, Limit::epochs(1)).unwrap();
    assert!(times_and_contents(run.path()) == before);
}

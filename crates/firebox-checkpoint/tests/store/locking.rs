use std::io::{BufRead, BufReader, Read, stdin};
use std::process::{Command, Stdio};

use firebox_checkpoint::Fault;
use firebox_checkpoint::internal::Store;

const HOLD: &str = "FIREBOX_TEST_HOLD_LOCK";

#[test]
fn a_folder_has_one_store_at_a_time() {
    let run = tempfile::tempdir().unwrap();
    let first = Store::open(&run).unwrap();
    assert!(matches!(Store::open(&run).unwrap_err().find(), Some(Fault::InUse { .. })));
    drop(first);
    Store::open(&run).unwrap();
}

/// The test starts itself again, to be the other process.
#[test]
fn another_process_is_kept_out_and_a_killed_one_leaves_no_lock() {
    if let Some(run) = std::env::var_os(HOLD) {
        let mut store = Store::open(run).unwrap();
        store.claim().unwrap();
        println!("holding the lock");
        // This ends if the parent does.
        stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let run = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["another_process_is_kept_out", "--nocapture"])
        .env(HOLD, run.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("holding the lock")));

    let refused = Store::open(&run).map(drop);
    child.kill().unwrap();
    child.wait().unwrap();
    let error = refused.unwrap_err().to_string();
    assert!(error.contains("is in use by another run"), "{error}");
    assert!(cfg!(windows) || error.ends_with(&format!("(process {})", child.id())), "{error}");
    Store::open(&run).unwrap();
}

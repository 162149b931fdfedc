use std::fs;

use firebox::Limit;
use firebox::checkpoint::{Fault, Saved};
use firebox::handlers::Checkpoint;

use crate::child::Task;
use crate::counter::{counter, failing_counter};
use crate::ending::Ending;
use crate::every_point::unbroken;
use crate::job::Job;
use crate::signals::in_mid_step;
use crate::support::{assert_says, contents, folder, listening, saved_iterations};

#[test]
fn a_full_disk_is_an_error_and_keeps_the_last_good_checkpoint() {
    let run = folder();
    let (status, said) = Task::FillDisk.start(run.path()).end();
    assert!(!status.success());
    assert_says(said, &["cannot save the checkpoint of iteration 6", "File too large"]);
    assert_eq!(saved_iterations(&run), [2, 4]);
    assert!(contents(run.path()).keys().all(|path| !path.to_str().unwrap().contains("scratch")));

    let (status, said) = Task::Wait { catches_signals: true }.start(run.path()).end();
    assert!(status.success());
    assert_says(said, &["firebox: resuming from iteration 4 in epoch 1"]);
}

#[test]
fn a_second_process_is_refused_until_the_first_is_killed() {
    let run = folder();
    let first = in_mid_step(run.path(), true);
    let (mut second, _) = counter(Checkpoint::in_dir(run.path()));
    let error = second.run(1..=10, Limit::epochs(1)).unwrap_err();
    assert!(matches!(error.find(), Some(Fault::InUse { .. })));
    assert_says(error, &[&format!("in use by another run (process {})", first.id())]);

    first.signal(libc::SIGKILL);
    first.end();
    second.run(1..=10, Limit::epochs(1)).unwrap();
    assert_eq!((second.state().restored_from(), *second.user()), (Some(4), 55));
}

#[test]
fn a_damaged_newest_checkpoint_is_kept_aside_and_the_one_before_is_used() {
    let (job, run) = (Job { save_every: Some(1), ..Job::default() }, folder());
    let mut trainer = job.trainer(run.path(), |cx| match cx.iteration() {
        8 => Err("the power is out".into()),
        _ => Ok(()),
    });
    trainer.as_mut().unwrap().run(job.data(), job.limit).unwrap_err();
    let newest = Saved::latest(&run).unwrap();
    fs::write(newest.path().join("state.cbor"), "torn").unwrap();

    let (outcome, said) = listening(|| job.run(run.path()));
    outcome.unwrap();
    assert_says(said, &["WARN", "iteration-7 is damaged", "resuming from iteration 6"]);
    assert!(contents(run.path()).values().any(|content| content == b"torn"));
    Ending::of(run.path()).assert_is(&unbroken(&job).1, "after damage");
}

#[test]
fn with_only_damaged_checkpoints_nothing_starts_and_nothing_is_deleted() {
    let run = folder();
    let checkpoint = || Checkpoint::in_dir(run.path()).every(2);
    failing_counter(checkpoint(), 5).run(1..=10, Limit::epochs(1)).unwrap_err();
    for path in Saved::list(&run).unwrap() {
        fs::remove_file(path.join("weights.safetensors")).unwrap();
    }
    let before = contents(run.path());
    let error = counter(checkpoint()).0.run(1..=10, Limit::epochs(1)).unwrap_err();
    assert_says(error, &["every checkpoint", "weights.safetensors is missing"]);
    assert_eq!(contents(run.path()), before);
}

#[test]
fn a_folder_that_cannot_be_made_is_refused_before_the_first_step() {
    let run = folder();
    fs::write(run.path().join("file"), "").unwrap();
    let (mut engine, _) = counter(Checkpoint::in_dir(run.path().join("file/run")));
    assert_says(engine.run(1..=10, Limit::epochs(1)).unwrap_err(), &["file/run"]);
    assert_eq!(*engine.user(), 0);
}

#[test]
fn a_run_may_change_its_directory() {
    let root = folder();
    let (status, said) = Task::Wander.start(root.path()).end();
    assert!(status.success(), "{said}");
    assert_eq!(saved_iterations(root.path().join("run")), [0, 10]);
}

//! What only processes can do: die, be stuck for good, and get a signal alone.

use std::fs::File;
use std::time::Duration;

use crate::failures::train_with;
use crate::launch::{Outcome, as_processes, hang, kill_self, signal_self};
use crate::resuming::run;

fn was_killed(outcome: Outcome) {
    outcome.assert_failed_with("process rank 1 with PID");
}

fn finished(outcome: Outcome) {
    outcome.assert_finished(2);
}

#[test]
fn a_rank_that_hangs_is_named_after_the_timeout() {
    let timed_out =
        |outcome: Outcome| outcome.assert_failed_with("no answer from rank 1 within 5s");
    as_processes(&[timed_out], |ours, _| {
        ours.barrier("both are up")?;
        train_with(&ours.with_timeout(Duration::from_secs(5)), hang)
    });
}

#[test]
fn a_killed_rank_ends_the_job_and_the_next_one_ends_like_an_unbroken_run() {
    as_processes(&[was_killed, finished], |ours, folder| {
        let kill_once = |iteration| {
            if (ours.rank(), iteration) == (1, 8) && File::create_new(folder.join("killed")).is_ok()
            {
                kill_self()?;
            }
            Ok(false)
        };
        let resumed = run(&ours, folder, |checkpoint| checkpoint.every(3), kill_once)?;
        let unbroken =
            run(&ours, &folder.join("unbroken"), |checkpoint| checkpoint, |_| Ok(false))?;
        assert!(resumed.batches.len() < unbroken.batches.len());
        assert_eq!((resumed.line, resumed.log), (unbroken.line, unbroken.log));
        Ok(())
    });
}

#[test]
fn a_signal_to_one_rank_saves_and_pauses_all() {
    as_processes(&[finished], |ours, folder| {
        let unbroken =
            run(&ours, &folder.join("unbroken"), |checkpoint| checkpoint, |_| Ok(false))?;
        for (rank, signal) in [(1, "TERM"), (1, "USR1"), (0, "INT")] {
            let folder = folder.join(signal);
            let signal_at_three = |iteration| {
                if (ours.rank(), iteration) == (rank, 3) {
                    signal_self(signal)?;
                }
                Ok(false)
            };
            let first = run(&ours, &folder, |checkpoint| checkpoint, signal_at_three)?;
            let rest = run(&ours, &folder, |checkpoint| checkpoint, |_| Ok(false))?;
            assert!(!rest.batches.is_empty());
            assert_eq!([first.batches, rest.batches].concat(), unbroken.batches);
            assert_eq!((&rest.line, &rest.log), (&unbroken.line, &unbroken.log));
        }
        Ok(())
    });
}

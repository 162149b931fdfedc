//! What only processes can do: die, exit, and be stuck for good.

use std::time::Duration;
use std::{process, thread};

use firebox_core::Result;
use firebox_dist::{Communicator, World};

use crate::launch::{
    Outcome, as_child, as_processes, hang, kill_self, mpirun, mpirun_after, passes,
};

const SHORT: Duration = Duration::from_secs(2);

fn check_with(variables: &[(&str, &str)], message: &str, main: impl FnOnce() -> Result<()>) {
    as_child(main);
    let scratch = tempfile::tempdir().unwrap();
    if let Some(mut mpirun) = mpirun(3, scratch.path()) {
        Outcome::of(mpirun.envs(variables.iter().copied())).assert_failed_with(message);
    }
}

/// Once all three ranks are up, rank 1 does `odd` and the others do `rest`.
fn check(
    message: &str,
    odd: impl FnOnce(Communicator) -> Result<()>,
    rest: impl FnOnce(Communicator) -> Result<()>,
) {
    check_with(&[], message, || {
        let ours = Communicator::from_env()?;
        ours.barrier("start")?;
        if ours.rank() == 1 { odd(ours) } else { rest(ours) }
    });
}

#[test]
fn a_killed_rank_ends_the_job() {
    check("process rank 1 with PID", |_| kill_self(), |ours| ours.barrier("step"));
}

#[test]
fn a_failing_exit_ends_ranks_that_are_in_no_collective() {
    let exit = |ours: Communicator| {
        ours.with_timeout(SHORT * 2).barrier("last")?;
        process::exit(3)
    };
    check("rank 1 exited with status 3", exit, |ours| ours.barrier("last").and_then(|()| hang()));
}

#[test]
fn rank_zero_has_time_to_wind_up_after_another_has_failed() {
    let wind_up = |ours: Communicator| {
        let result = ours.barrier("step");
        // Longer than Open MPI lets a process live after an abort.
        thread::sleep(SHORT + SHORT / 2);
        println!("rank {} has wound up", ours.rank());
        result
    };
    check("rank 0 has wound up", |_| panic!("a bug"), wind_up);
}

#[test]
fn ranks_that_exit_with_a_status_together_are_not_aborted() {
    let is_orderly = |outcome: Outcome| {
        assert!(!outcome.succeeded && !outcome.text.contains("ends the job"), "{}", outcome.text);
    };
    as_processes(&[is_orderly], |ours, _| {
        ours.barrier("last")?;
        process::exit(143)
    });
}

#[test]
fn a_panic_is_traced_to_its_rank() {
    check("rank 1 exited with status 101", |_| panic!("a bug"), |ours| ours.barrier("step"));
}

#[test]
fn a_stuck_rank_is_named_after_the_timeout() {
    // Long enough for a loaded machine to get the other two ranks there.
    let sum = |ours: Communicator| {
        ours.with_timeout(SHORT * 3).all_reduce_sum("sum", &mut vec![0.0_f32; 1 << 18])
    };
    check("no answer from rank 1 within 6s", |_| hang(), sum);
}

#[test]
fn a_rank_that_fails_and_then_hangs_does_not_keep_the_others() {
    let fail_and_hang = |ours: Communicator| {
        ours.fail("bad batch");
        hang()
    };
    check("rank 1 failed: bad batch", fail_and_hang, |ours| ours.barrier("step"));
}

#[test]
fn a_failed_job_ends_even_if_no_rank_exits() {
    let ignore_the_error = |ours: Communicator| {
        assert!(ours.with_timeout(SHORT).barrier("step").is_err());
        hang()
    };
    check("rank 1 ends the job: no answer from ranks 0, 2", ignore_the_error, |_| hang());
}

#[test]
fn a_rank_that_never_exits_does_not_keep_the_job() {
    let leave = |ours: Communicator| ours.with_timeout(SHORT * 2).barrier("last");
    let stay = |ours: Communicator| ours.barrier("last").and_then(|()| hang());
    check("rank 1 ends the job: no answer from rank", leave, stay);
}

#[test]
fn a_rank_that_never_joins_does_not_keep_the_job() {
    let main = || match World::current()?.rank() {
        1 => hang(),
        _ => Communicator::from_env().map(drop),
    };
    check_with(&[("FIREBOX_TIMEOUT_SECS", "2")], "not all ranks reached", main);
}

#[test]
fn stale_variables_of_torchrun_do_not_start_several_copies() {
    for size in ["1", "3"] {
        let stale = [("RANK", "0"), ("WORLD_SIZE", size)];
        check_with(&stale, "(torchrun)", || Communicator::from_env().map(drop));
    }
}

/// Three ranks, each of which runs `script` first, must find each other.
fn check_joins(script: &str) {
    as_child(|| {
        let ours = Communicator::from_env()?;
        assert_eq!(ours.all_gather("ranks", &[ours.rank() as u8])?, [[0], [1], [2]]);
        let world = World::current()?;
        assert_eq!((world.rank(), world.size()), (ours.rank(), 3));
        Communicator::from_env()?.barrier("a second handle")
    });
    let scratch = tempfile::tempdir().unwrap();
    if let Some(mut mpirun) = mpirun_after(script, 3, scratch.path()) {
        Outcome::of(&mut mpirun).assert_finished(3);
    }
}

const ONLY_PMIX: &str =
    "unset OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK";

#[test]
fn variables_that_repeat_those_of_mpi_join_its_job() {
    check_joins("export RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=$OMPI_COMM_WORLD_SIZE");
    check_joins("export FIREBOX_RANK=$OMPI_COMM_WORLD_RANK FIREBOX_WORLD_SIZE=3");
    check_joins(&format!("{ONLY_PMIX}; export RANK=$PMIX_RANK WORLD_SIZE=3"));
}

#[test]
fn mpi_tells_the_size_that_no_variable_does() {
    check_joins(ONLY_PMIX);
}

#[test]
fn a_size_that_mpi_does_not_confirm_is_refused() {
    as_child(|| Communicator::from_env().map(drop));
    let wrong_size = format!("{ONLY_PMIX}; export RANK=$PMIX_RANK WORLD_SIZE=4");
    let scratch = tempfile::tempdir().unwrap();
    // A library that does not know the launcher makes each process a job of one, too.
    for (script, size, message) in [(&*wrong_size, 2, "of 2: the"), (ONLY_PMIX, 1, "run alone")] {
        if let Some(mut mpirun) = mpirun_after(script, size, scratch.path()) {
            Outcome::of(&mut mpirun).assert_failed_with(message);
        }
    }
}

#[test]
fn a_message_longer_than_one_piece_arrives_whole() {
    passes(&[2], |ours| {
        let long = (0..=250).collect::<Vec<u8>>().repeat(280_000);
        let all = [long, vec![1]];
        assert!(ours.all_gather("long", &all[ours.rank()])? == all);
        Ok(())
    });
}

//! Unless a test sets one, the timeout is ten minutes: these jobs end because a rank was told.

use std::io;
use std::sync::Barrier;
use std::time::Duration;

use firebox_core::{Error, Result, bail};
use firebox_dist::Communicator;

use crate::launch::fails;

/// Rank 1 of 3 does something else while the others add up four `f32`.
fn check_odd_one_out(message: &str, odd: impl Fn(&Communicator) -> Result<()> + Sync) {
    fails(3, message, |ours| {
        ours.barrier("start")?;
        if ours.rank() == 1 {
            return odd(&ours);
        }
        let mut values = [1.0_f32; 4];
        let error = ours.all_reduce_sum("sum", &mut values).expect_err("a sum without rank 1");
        assert_eq!(values, [1.0; 4]);
        assert!(ours.barrier("later").is_err());
        Err(error)
    });
}

#[test]
fn an_error_ends_the_job() {
    check_odd_one_out("bad label", |_| bail!("bad label"));
}

#[test]
fn a_panic_ends_the_job() {
    check_odd_one_out("out of bounds", |_| panic!("out of bounds"));
}

#[test]
fn a_reported_failure_ends_the_job_even_if_its_rank_returns_success() {
    check_odd_one_out("rank 1 failed: disk full", |ours| {
        ours.fail("disk full");
        ours.fail("a later reason");
        Ok(())
    });
}

#[test]
fn an_early_return_ends_the_job() {
    check_odd_one_out("rank 1 finished while other ranks still needed it", |_| Ok(()));
}

#[test]
fn another_collective_ends_the_job() {
    let message = "ranks 0, 2 called all_reduce_sum of 4 f32 \"sum\" (collective 2); \
                   rank 1 called all_gather \"sum\" (collective 2)";
    check_odd_one_out(message, |ours| ours.all_gather("sum", &[0; 16]).map(drop));
}

#[test]
fn another_label_ends_the_job() {
    check_odd_one_out(r#"rank 1 called all_reduce_sum of 4 f32 "loss""#, |ours| {
        ours.all_reduce_sum("loss", &mut [1.0_f32; 4])
    });
}

#[test]
fn another_length_ends_the_job() {
    check_odd_one_out("rank 1 called all_reduce_sum of 500000 f32", |ours| {
        ours.all_reduce_sum("sum", &mut vec![1.0_f32; 500_000])
    });
}

#[test]
fn another_type_of_the_same_size_ends_the_job() {
    check_odd_one_out("rank 1 called all_reduce_sum of 2 f64", |ours| {
        ours.all_reduce_sum("sum", &mut [1.0_f64; 2])
    });
}

#[test]
fn an_error_after_the_last_collective_fails_the_job() {
    fails(2, "cannot save", |ours| {
        ours.barrier("last")?;
        if ours.rank() == 1 { bail!("cannot save") } else { Ok(()) }
    });
}

#[test]
fn a_mismatch_fails_the_job_even_if_every_rank_ignores_it() {
    fails(2, "the ranks are in different collectives", |ours| {
        assert!(ours.barrier(&ours.rank().to_string()).is_err());
        Ok(())
    });
}

#[test]
fn a_stuck_thread_is_named_after_the_timeout() {
    let released = Barrier::new(2);
    let result = Communicator::run_threads(2, |ours| {
        let ours = ours.with_timeout(Duration::from_millis(50));
        let result = if ours.rank() == 0 { ours.barrier("step") } else { Ok(()) };
        released.wait();
        result
    });
    assert_eq!(
        result.unwrap_err().to_string(),
        r#"on rank 0: rank 0 cannot finish barrier "step": no answer from rank 1 within 50ms"#
    );
}

#[test]
fn threads_return_the_first_cause_with_its_rank_and_type() {
    let error = Communicator::run_threads(3, |ours| match ours.rank() {
        2 => Err(Error::new(io::Error::from(io::ErrorKind::StorageFull))),
        _ => ours.barrier("saved"),
    })
    .unwrap_err();
    assert_eq!(error.to_string(), "on rank 2: no storage space");
    assert!(error.find::<io::Error>().is_some());
}

#[test]
fn a_lone_process_can_go_on_after_a_failure() {
    let alone = Communicator::lone();
    alone.fail("one run went wrong");
    assert_eq!(alone.all_gather("next run", &[7]).unwrap(), [[7]]);
}

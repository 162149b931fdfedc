use firebox_core::Result;

use crate::{POINTS, assert_fails, assert_near, feed, learner, parameters};

#[test]
fn any_split_of_a_batch_gives_the_update_of_the_whole() -> Result<()> {
    let mut whole = learner(0.1).clip_norm(3.0);
    (0..3).try_for_each(|_| feed(&mut whole, &POINTS).map(drop))?;

    for cuts in 0..1u32 << (POINTS.len() - 1) {
        let mut split = learner(0.1).clip_norm(3.0).accumulate(u64::from(cuts.count_ones()) + 1);
        for _ in 0..3 {
            let mut start = 0;
            for end in
                (1..=POINTS.len()).filter(|end| (cuts << 1 | 1 << POINTS.len()) >> end & 1 == 1)
            {
                feed(&mut split, &POINTS[std::mem::replace(&mut start, end)..end])?;
            }
        }
        assert_eq!(split.updates(), 3);
        assert_near(&parameters(split.module()), &parameters(whole.module()), 1e-12);
    }
    Ok(())
}

#[test]
fn the_loss_is_unscaled_and_the_weights_wait_for_the_group() -> Result<()> {
    let mut learner = learner(0.25).accumulate(3);
    assert_eq!(
        [feed(&mut learner, &[(0.0, 2.0)])?, feed(&mut learner, &[(0.0, 3.0)])?],
        [4.0, 9.0]
    );
    assert_eq!((learner.updates(), parameters(learner.module())), (0, [0.0, 0.0]));
    Ok(())
}

#[test]
fn a_partial_group_is_applied_once_and_at_full_strength() -> Result<()> {
    let mut learner = learner(0.25).accumulate(8);
    feed(&mut learner, &[(0.0, 2.0)])?;
    feed(&mut learner, &[(0.0, 4.0)])?;
    learner.flush()?;
    learner.flush()?;
    assert_eq!((learner.updates(), parameters(learner.module())), (1, [0.0, 1.5]));
    Ok(())
}

#[test]
fn a_batch_of_no_weight_counts_toward_the_group_but_not_in_it() -> Result<()> {
    let mut learner = learner(0.25).accumulate(2);
    assert!(feed(&mut learner, &[])?.is_nan());
    feed(&mut learner, &[(0.0, 2.0)])?;
    assert_eq!(parameters(learner.module()), [0.0, 1.0]);
    Ok(())
}

#[test]
fn a_group_of_zero_is_an_error() {
    assert_fails(feed(&mut learner(0.1).accumulate(0), &POINTS), "1 batch or more, not 0");
}

use firebox_core::{Persist, Result};
use firebox_learner::schedule::{Schedule, stepped};

use crate::{POINTS, assert_fails, assert_near, feed, learner, parameters};

#[test]
fn a_learner_goes_on_bit_for_bit_from_any_batch_of_a_group() -> Result<()> {
    let new = || {
        let rate = stepped(0.2, |rate| std::mem::replace(rate, *rate * 0.9)).warm_up(2);
        learner(rate).accumulate(3).clip_norm(2.0).average(0.7)
    };
    let batches = Vec::from_iter((0..14).map(|index| &POINTS[index % 4..]));
    let (mut unbroken, mut saves) = (new(), Vec::new());
    unbroken.set_rate_factor(0.5);
    for batch in &batches {
        saves.push(unbroken.save()?);
        feed(&mut unbroken, batch)?;
    }
    for (done, saved) in saves.iter().enumerate() {
        let mut resumed = new();
        resumed.load(saved)?;
        batches[done..].iter().try_for_each(|batch| feed(&mut resumed, batch).map(drop))?;
        assert_eq!(resumed.save()?, unbroken.save()?, "after {done} batches");
    }
    Ok(())
}

#[test]
fn the_unfinished_groups_of_several_ranks_merge_into_one() -> Result<()> {
    let after = |batch| {
        let mut learner = learner(0.1).accumulate(2);
        feed(&mut learner, batch).map(|_| learner)
    };
    let (mut merged, mut whole) = (learner(0.1).accumulate(2), after(&POINTS[..])?);
    merged.load_from_ranks(&[&after(&POINTS[..1])?.save()?, &after(&POINTS[1..])?.save()?], 0)?;
    feed(&mut merged, &POINTS[..2])?;
    feed(&mut whole, &POINTS[..2])?;
    assert_eq!(merged.updates(), 1);
    assert_near(&parameters(merged.module()), &parameters(whole.module()), 1e-12);
    Ok(())
}

#[test]
fn a_learner_of_another_kind_is_refused() -> Result<()> {
    let saved = learner(0.1).accumulate(2).save()?;
    assert_fails(learner(0.1).load(&saved), "it accumulated gradients over 2 batches, not 1");
    let mut averaging = learner(0.1).accumulate(2).average(0.9);
    assert_fails(averaging.load(&saved), "it kept no average of the weights");
    Ok(())
}

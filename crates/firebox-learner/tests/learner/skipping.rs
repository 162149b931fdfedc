use firebox_core::Persist;
use firebox_learner::{MixedPrecision, schedule};

use crate::{POINTS, Point, assert_fails, feed, learner, parameters};

const BAD: [Point; 1] = [(1.0, f64::NAN)];

#[test]
fn a_skipped_update_leaves_nothing_but_its_count() {
    let new = || learner(schedule::linear(0.1, 0.0, 4)).accumulate(2).clip_norm(1.0);
    let (mut skipping, mut clean) = (new().skip_non_finite(1), new());
    for batch in [&POINTS[..], &POINTS, &BAD, &POINTS, &POINTS, &POINTS] {
        feed(&mut skipping, batch).unwrap();
    }
    (0..4).for_each(|_| _ = feed(&mut clean, &POINTS).unwrap());
    assert_eq!(skipping.module(), clean.module());
    assert_eq!((skipping.updates(), skipping.skipped_updates()), (2, Some(1)));
    assert_eq!(clean.skipped_updates(), None);
}

#[test]
fn too_many_in_a_row_are_an_error() {
    let mut learner = learner(0.1).skip_non_finite(2);
    for batch in [&BAD[..], &BAD, &POINTS, &BAD, &BAD] {
        feed(&mut learner, batch).unwrap();
    }
    assert_fails(
        feed(&mut learner, &BAD),
        "update 2 were not finite 3 times in a row, but only 2 may be skipped",
    );
    assert!(parameters(learner.module()).iter().all(|value| value.is_finite()));
}

#[test]
fn an_update_that_is_going_to_be_skipped_is_saved_without_its_nans() {
    let new = || learner(0.1).accumulate(2).skip_non_finite(1);
    let (mut first, mut second) = (new(), new());
    feed(&mut first, &BAD).unwrap();
    assert_eq!(first.find_non_finite().unwrap(), None);
    let saved = first.save().unwrap();
    assert!(saved.child("pending").unwrap().tensors().is_empty());
    second.load(&saved).unwrap();
    assert_eq!(second.save().unwrap(), saved);
    for learner in [&mut first, &mut second] {
        (0..3).for_each(|_| _ = feed(learner, &POINTS).unwrap());
    }
    assert_eq!(second.save().unwrap(), first.save().unwrap());
    assert_eq!((second.updates(), second.skipped_updates()), (1, Some(1)));
}

#[test]
fn the_loss_scale_halves_at_a_skip_and_recovers_also_across_a_load() {
    let new = || learner(1e-4).clip_norm(1.0).mixed_precision(MixedPrecision::F16).unwrap();
    let (mut scaled, mut plain) = (new(), learner(1e-4).clip_norm(1.0));
    feed(&mut scaled, &BAD).unwrap();
    for update in 0..2000 {
        assert_eq!(scaled.loss_scale(), Some(32_768.0));
        if update == 1000 {
            let saved = scaled.save().unwrap();
            scaled = new();
            scaled.load(&saved).unwrap();
        }
        feed(&mut scaled, &POINTS).and(feed(&mut plain, &POINTS)).unwrap();
    }
    assert_eq!((scaled.loss_scale(), scaled.skipped_updates()), (Some(65_536.0), Some(1)));
    assert_eq!(scaled.module(), plain.module(), "clipping must see unscaled gradients");
}

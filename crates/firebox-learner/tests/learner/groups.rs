use firebox_core::Persist;
use firebox_dist::Communicator;
use firebox_learner::{Group, schedule};

use crate::{POINTS, assert_fails, assert_near, feed, learner, parameters};

/// From the line 0, both gradients are -2 at this point.
const POINT: [(f64, f64); 1] = [(1.0, 1.0)];

#[test]
fn a_parameter_takes_the_rate_of_the_last_group_that_sets_one() {
    let groups = [
        Group::new("all", "*").rate_factor(3.0),
        Group::new("own", "slope").rate(schedule::linear(0.5, 0.0, 2)).rate_factor(2.0),
        Group::new("silent", "intercept"),
    ];
    let mut learner = groups.into_iter().try_fold(learner(0.1), |l, g| l.group(g)).unwrap();
    learner.set_rate_factor(0.5);
    feed(&mut learner, &POINT).unwrap();
    assert_near(&parameters(learner.module()), &[1.0, 0.3], 1e-12);
    let rates = Vec::from_iter(learner.group_rates().map(|(_, rate)| rate));
    assert_near(&rates, &[0.5, 0.5, 0.15], 1e-12);
    assert_eq!(learner.learning_rate(), Some(0.05));
}

#[test]
fn a_decay_shrinks_the_weight_before_the_step_is_added() {
    let decayed = learner(0.1).group(Group::new("slope", "slope").weight_decay(0.5)).unwrap();
    let [decayed, plain] = [decayed, learner(0.1)].map(|mut learner| {
        (0..2).for_each(|_| _ = feed(&mut learner, &POINT).unwrap());
        parameters(learner.module())
    });
    // The first update leaves a slope of 0.2.
    assert_near(&decayed, &[plain[0] - 0.2 * 0.1 * 0.5, plain[1]], 1e-12);
}

#[test]
fn a_frozen_span_is_counted_in_updates() {
    let group = Group::new("body", "slope").frozen(1..3);
    let mut learner = learner(0.01).accumulate(2).group(group).unwrap();
    let moves = |_| {
        let before = parameters(learner.module())[0];
        (0..2).for_each(|_| _ = feed(&mut learner, &POINTS).unwrap());
        (
            (parameters(learner.module())[0] - before).abs() > 1e-9,
            learner.group_rates().next().unwrap().1,
        )
    };
    let expected = [(true, 0.01), (false, 0.0), (false, 0.0), (true, 0.01)];
    assert_eq!(Vec::from_iter((0..4).map(moves)), expected);
}

#[test]
fn a_model_that_is_frozen_whole_thaws_on_ranks_as_it_does_alone() {
    let train = |communicator| {
        let mut learner = learner(0.1).group(Group::new("all", "*").frozen(..2))?;
        learner.join(communicator)?;
        (0..3).try_for_each(|_| feed(&mut learner, &POINT).map(drop))?;
        Ok((learner.updates(), parameters(learner.module())))
    };
    let alone = Communicator::run_threads(1, train).unwrap()[0];
    assert_eq!(alone, (3, [0.2, 0.2]));
    assert_eq!(Communicator::run_threads(2, train).unwrap(), [alone; 2]);
}

#[test]
fn a_learner_that_is_loaded_on_either_side_of_a_thaw_goes_on_alike() {
    let new =
        || learner(0.05).accumulate(2).group(Group::new("body", "slope").frozen(..2)).unwrap();
    let (mut unbroken, mut saved) = (new(), Vec::new());
    for _ in 0..8 {
        saved.push(unbroken.save().unwrap());
        feed(&mut unbroken, &POINTS).unwrap();
    }
    // One learner for all, so that it also goes back from thawed to frozen.
    let mut resumed = new();
    for (batches, record) in saved.iter().enumerate() {
        resumed.load(record).unwrap();
        (batches..8).for_each(|_| _ = feed(&mut resumed, &POINTS).unwrap());
        assert_eq!(resumed.save().unwrap(), unbroken.save().unwrap(), "after {batches}");
    }
}

#[test]
fn a_group_that_makes_no_sense_is_refused() {
    let add = |group| learner(0.1).group(Group::new("first", "slope"))?.group(group);
    assert_fails(
        add(Group::new("g", "slop")),
        "`slop` matches no parameter; did you mean `slope`?",
    );
    assert_fails(add(Group::new("g", "updates")), r#"the first are ["intercept", "slope"]"#);
    assert_fails(add(Group::new("first", "*")), "the name is taken");
    assert_fails(add(Group::new("g", "*").weight_decay(-1.0)), "must be 0 or more, not -1");
    assert_fails(add(Group::new("g", "*").rate_by_layer(0.9)), "do not differ in a number");

    let mut learner = add(Group::new("g", "*").rate(f64::NAN)).unwrap();
    assert_fails(feed(&mut learner, &POINT), "the group `g` in update 1 is NaN");
    assert_eq!(parameters(learner.module()), [0.0, 0.0]);
}

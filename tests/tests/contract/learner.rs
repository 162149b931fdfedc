//! What a learner and its handlers need of a model.

use std::ops::Range;

use firebox::handlers::RateFinder;
use firebox::{Backend, HostTensor, Learner, Model, Persist, Weights};

use crate::model::assert_same;
use crate::{Subject, assert_near};

fn learner<S: Subject>(subject: &S, seed: u64) -> Learner<S::Model> {
    Learner::new(subject.model(seed), 0.05).accumulate(2).clip_norm(1.0).average(0.5)
}

fn train<S: Subject>(subject: &S, learner: &mut Learner<S::Model>, steps: Range<u64>) {
    for step in steps {
        learner.model().backend().seed(step);
        learner.optimize(subject.loss(learner.model(), step)).unwrap();
    }
}

pub(crate) fn a_trial_of_rates_leaves_no_trace(subject: &impl Subject) {
    // Before the first update the optimizer has no state, and must have none afterwards.
    for done in [0, 3] {
        let [mut tried, mut untouched] = [(); 2].map(|()| learner(subject, 1));
        train(subject, &mut tried, 0..done);
        let finder = RateFinder::new().range(1e-3, 0.1).updates(3);
        let curve = finder.run(&mut tried, [0, 1], |net, step| subject.module_loss(net, *step));
        assert_eq!(curve.unwrap().points().len(), 3);
        train(subject, &mut tried, done..6);
        train(subject, &mut untouched, 0..6);
        assert_same(subject, tried.model(), untouched.model());
    }
}

pub(crate) fn an_average_and_a_half_done_group_survive_a_load(subject: &impl Subject) {
    let (mut saved, mut loaded) = (learner(subject, 1), learner(subject, 2));
    train(subject, &mut saved, 0..3);
    let first = saved.model().read_weights().unwrap();
    loaded.load(&saved.save().unwrap()).unwrap();
    train(subject, &mut saved, 3..4);
    train(subject, &mut loaded, 3..4);

    let (second, trainable) = (saved.model().read_weights().unwrap(), saved.model().trainable());
    let averaged = loaded.averaged().unwrap().read_weights().unwrap();
    for (path, second) in second {
        let share = if trainable.contains(&path) { 0.5 } else { 0.0 };
        let pairs = first[&path].to_f64s().into_iter().zip(second.to_f64s());
        let mixed = pairs.map(|(first, second)| share * first + (1.0 - share) * second);
        let expected = HostTensor::new(second.shape(), mixed.collect()).unwrap();
        assert_near(&averaged[&path], &expected, 1e-4, &path);
    }
}

pub(crate) fn a_spoilt_parameter_is_found(subject: &impl Subject) {
    let mut learner = learner(subject, 1);
    train(subject, &mut learner, 0..3);
    assert_eq!(learner.find_non_finite().unwrap(), None);

    let model = learner.model_mut();
    let (mut weights, path) =
        (model.read_weights().unwrap(), model.trainable().pop_last().unwrap());
    let good = &weights[&path];
    let bad = HostTensor::from_f64s(good.dtype(), good.shape(), &vec![f64::NAN; good.len()]);
    weights.insert(path.clone(), bad.unwrap());
    model.load_weights(&weights).unwrap();
    assert_eq!(learner.find_non_finite().unwrap(), Some(path));
}

pub(crate) fn a_group_is_frozen_and_thawed_also_across_a_load(subject: &impl Subject) {
    let first = subject.model(0).trainable().pop_first().unwrap();
    let new = || {
        let group =
            firebox::Group::new("first", &first).frozen(..2).rate_factor(2.0).weight_decay(0.1);
        Learner::new(subject.model(0), 0.1).group(group).unwrap()
    };
    let train = |learner: &mut Learner<_>, step| {
        subject.backend().seed(step);
        learner.optimize(subject.loss(learner.model(), step)).unwrap();
        learner.model().read_weights().unwrap()
    };
    let mut unbroken = new();
    let (start, mut saved, mut weights) =
        (unbroken.model().read_weights().unwrap(), Vec::new(), Vec::new());
    for step in 0..4 {
        saved.push(unbroken.save().unwrap());
        weights.push(train(&mut unbroken, step));
    }
    assert_eq!(
        Vec::from_iter(weights.iter().map(|now| now[&first] == start[&first])),
        [true, true, false, false]
    );
    assert_ne!(weights[0], start);
    for (step, record) in (0..).zip(&saved).filter(|_| subject.is_exact()) {
        let mut resumed = new();
        resumed.load(record).unwrap();
        assert_eq!((step..4).map(|step| train(&mut resumed, step)).last().as_ref(), weights.last());
    }
}

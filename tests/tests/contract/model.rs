//! The contract of `Model`, `Weights` and their `Persist`.

use std::collections::BTreeSet;
use std::ops::Range;

use firebox::{Backend, DType, HostTensor, Model, Persist, Record, Tensors, Weights};

use crate::{Subject, assert_near};

const RATE: f64 = 0.05;

fn train<S: Subject>(subject: &S, model: &mut S::Model, steps: Range<u64>) {
    for step in steps {
        model.backend().seed(step);
        let gradients = model.backward(subject.loss(model, step)).unwrap();
        model.step(RATE, gradients).unwrap();
    }
}

fn trained<S: Subject>(subject: &S, steps: u64) -> S::Model {
    let mut model = subject.model(1);
    train(subject, &mut model, 0..steps);
    model
}

fn read(weights: &impl Weights) -> Tensors<HostTensor> {
    weights.read_weights().unwrap()
}

fn changed(before: &Tensors<HostTensor>, after: &Tensors<HostTensor>) -> BTreeSet<String> {
    before.keys().filter(|path| before[*path] != after[*path]).cloned().collect()
}

/// Tensors like `weights`, full of ones.
fn ones(weights: &Tensors<HostTensor>) -> Tensors<HostTensor> {
    let fill = |t: &HostTensor| HostTensor::from_f64s(t.dtype(), t.shape(), &vec![1.0; t.len()]);
    weights.iter().map(|(path, tensor)| (path.clone(), fill(tensor).unwrap())).collect()
}

#[track_caller]
pub(crate) fn assert_same<S: Subject>(subject: &S, found: &S::Model, expected: &S::Model) {
    let (found, expected) = (read(found), read(expected));
    assert!(found.keys().eq(expected.keys()));
    for (path, tensor) in found {
        assert_near(&tensor, &expected[&path], if subject.is_exact() { 0.0 } else { 1e-4 }, &path);
    }
}

pub(crate) fn a_seed_fixes_the_draws_and_the_first_weights(subject: &impl Subject) {
    let backend = subject.backend();
    let draws = |seed| {
        backend.seed(seed);
        [subject.draw(), subject.draw()]
    };
    assert_eq!(draws(1), draws(1));
    assert_ne!(draws(1), draws(2));
    assert_ne!(draws(1)[0], draws(1)[1]);

    // The weights are drawn when the model is made, not when they are first used.
    let (first, other, again) = (subject.model(1), subject.model(2), subject.model(1));
    assert_eq!(read(&again), read(&first));
    assert_ne!(read(&other), read(&first));
}

pub(crate) fn gradients_come_by_the_paths_of_trainable_weights(subject: &impl Subject) {
    let model = subject.model(1);
    let (weights, loss) = (read(&model), subject.loss(&model, 1));
    assert!(model.backend().read(&model.detach(&loss)).unwrap().to_scalar().unwrap() > 0.0);
    let gradients = model.backend().read_named(model.backward(loss).unwrap()).unwrap();
    assert!(gradients.keys().eq(&model.trainable()));
    assert!(gradients.len() < weights.len(), "buffers take no gradient");
    for (path, gradient) in gradients {
        assert_eq!(gradient.shape(), weights[&path].shape());
    }
}

pub(crate) fn a_step_moves_only_what_has_a_gradient(subject: &impl Subject) {
    let mut model = subject.model(1);
    let (before, trainable) = (read(&model), model.trainable());
    let path = trainable.first().unwrap();
    let gradient = model.backend().upload(&ones(&before)[path]).unwrap();
    model.step(RATE, [(path.clone(), gradient)].into()).unwrap();

    let after = read(&model);
    assert_eq!(&changed(&before, &after) & &trainable, [path.clone()].into());
    // For a gradient of ones, the first step of Adam and of SGD is the learning rate.
    let expected = Vec::from_iter(before[path].to_f64s().iter().map(|weight| weight - RATE));
    let expected = HostTensor::new(before[path].shape(), expected).unwrap();
    assert_near(&after[path], &expected, 1e-5, path);
}

pub(crate) fn replacing_keeps_training_and_optimizer_state(subject: &impl Subject) {
    let mut model = trained(subject, 3);
    let (weights, trainable) = (read(&model), model.trainable());
    model.load_weights(&ones(&weights)).unwrap();
    assert_eq!(read(&model), ones(&weights));
    model.load_weights(&weights).unwrap();
    assert_eq!(model.trainable(), trainable);
    train(subject, &mut model, 3..6);
    assert_same(subject, &model, &trained(subject, 6));
}

pub(crate) fn replaced_buffers_stay_replaced(subject: &impl Subject) {
    let mut buffers = ones(&read(&subject.model(1)));
    // Nothing reads this model first, so BatchNorm still holds its newest statistics back.
    let mut model = trained(subject, 2);
    let trainable = model.trainable();
    buffers.retain(|path, _| !trainable.contains(path));
    model.replace_weights(model.backend().upload_named(&buffers).unwrap()).unwrap();
    assert_eq!(changed(&buffers, &read(&model)), [].into());
    assert_eq!(model.trainable(), trainable);
}

pub(crate) fn a_misfit_changes_nothing(subject: &impl Subject) {
    let mut model = trained(subject, 1);
    let (weights, trainable) = (read(&model), model.trainable());
    let (good, bad) = (trainable.first().unwrap(), trainable.last().unwrap());
    let zeros = |dtype, shape: &[usize]| {
        HostTensor::from_f64s(dtype, shape, &vec![0.0; shape.iter().product()]).unwrap()
    };
    for (path, misfit) in [
        ("missing", weights[bad].clone()),
        (bad, zeros(weights[bad].dtype(), &[11])),
        (bad, zeros(DType::I32, weights[bad].shape())),
    ] {
        let tensors = [(good.clone(), ones(&weights)[good].clone()), (path.into(), misfit)].into();
        let tensors = model.backend().upload_named(&tensors).unwrap();
        for error in [model.replace_weights(tensors.clone()), model.step(RATE, tensors)] {
            let error = error.unwrap_err().to_string();
            assert!(error.contains(&format!("`{path}`")), "{error}");
        }
    }
    assert!(model.load(&Record::new().with_tensor(good, weights[good].clone())).is_err());
    train(subject, &mut model, 1..3);
    assert_same(subject, &model, &trained(subject, 3));
}

pub(crate) fn an_evaluation_copy_shares_nothing(subject: &impl Subject) {
    let mut model = trained(subject, 2);
    let (mut copy, taken) = (model.eval(), model.weights().unwrap());
    let before = read(&copy);
    assert_eq!(before, read(&model));

    train(subject, &mut model, 2..4);
    assert!(changed(&before, &read(&model)).len() > model.trainable().len(), "buffers move too");
    assert_eq!(read(&copy), before);
    assert_eq!(model.backend().read_named(taken).unwrap(), before);

    copy.load_weights(&ones(&before)).unwrap();
    assert_eq!(read(&copy), ones(&before));
    assert_same(subject, &model, &trained(subject, 4));
}

pub(crate) fn a_loaded_model_trains_on_like_the_saved_one(subject: &impl Subject) {
    let unbroken = trained(subject, 5);
    for (saved_at, trained_before_load) in [(0, 2), (3, 0), (3, 2)] {
        let mut saved = trained(subject, saved_at);
        let record = saved.save().unwrap();
        assert_eq!(*record.tensors(), read(&saved));
        train(subject, &mut saved, saved_at..5);
        assert_same(subject, &saved, &unbroken);

        let mut loaded = subject.model(9);
        train(subject, &mut loaded, 0..trained_before_load);
        loaded.load(&record).unwrap();
        train(subject, &mut loaded, saved_at..5);
        assert_same(subject, &loaded, &unbroken);
    }
}

#[cfg(any(feature = "burn", feature = "burn021"))]
pub(crate) fn saved_tensors_say_what_they_are(subject: &impl Subject) {
    use firebox::Role;
    let saved = trained(subject, 1).save().unwrap();
    let roles =
        ["norm.gamma", "frozen", "norm.running_mean", "table"].map(|path| saved.role_of(path));
    assert_eq!(roles, [Role::Weight, Role::FrozenWeight, Role::Buffer, Role::Buffer].map(Some));
    assert_eq!(saved.child("optimizer").unwrap().role(), Some(Role::Optimizer));
}

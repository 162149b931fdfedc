use burn::module::{Lora, Module};
use burn::optim::AdamConfig;
use firebox::burn::BurnModel;
use firebox::{Group, Learner, MixedPrecision, Model, Persist, Weights};

use crate::{Net, assert_fails, model, model_from, seeded, train};

pub(crate) fn adapted(seed: u64) -> BurnModel<Net> {
    let model = model_from(seed, AdamConfig::new().init());
    let _turn = seeded(7);
    model.with_lora(Lora::new(2, 3.0), "layers.0|layers.2", "head").unwrap()
}

#[test]
fn a_checkpoint_leaves_out_the_base_and_resumes_exactly() {
    for precision in [MixedPrecision::Off, MixedPrecision::Bf16] {
        let new = || {
            let learner = Learner::new(adapted(0), 0.05).mixed_precision(precision).unwrap();
            learner.group(Group::new("body", "layers").frozen(..2)).unwrap()
        };
        for stop in 0..5 {
            let (mut first, mut second) = (new(), new());
            let start = train(&mut first, 0..0);
            train(&mut first, 0..stop);
            second.load(&first.save().unwrap()).unwrap();
            let end = train(&mut first, stop..6);
            assert_eq!(train(&mut second, stop..6), end);

            let changed = start.keys().filter(|path| start[*path] != end[*path]);
            assert!(changed.eq(first.model().save().unwrap().tensors().keys()));
        }
    }
}

#[test]
fn a_resume_on_another_base_is_refused() {
    let saved = adapted(0).save().unwrap();
    assert_fails(adapted(1).load(&saved), "another frozen base: `layers.0.bias` differs");

    // The hashes that a model remembers must follow its weights.
    let mut model = adapted(0);
    model.load(&saved).unwrap();
    model.load_weights(&adapted(1).read_weights().unwrap()).unwrap();
    assert_fails(model.check_loadable(&saved), "another frozen base");
}

#[test]
fn a_part_of_the_base_that_is_thawed_is_saved_from_then_on() {
    let (mut first, mut second) = (Learner::new(adapted(0), 0.05), Learner::new(adapted(0), 0.05));
    train(&mut first, 0..1);
    first.model_mut().map_module(|net| Net { norm: net.norm.unfreeze(), ..net });
    train(&mut first, 1..3);
    second.load(&first.save().unwrap()).unwrap();
    assert_eq!(train(&mut second, 3..5), train(&mut first, 3..5));
    assert!(second.model().save().unwrap().tensors().contains_key("norm.gamma"));
}

#[test]
fn the_saved_weights_load_into_a_model_with_the_same_base() {
    let (mut trained, mut other) = (Learner::new(adapted(0), 0.05), adapted(0));
    let expected = train(&mut trained, 0..3);
    other.load_weights(trained.model().save().unwrap().tensors()).unwrap();
    assert_eq!(other.read_weights().unwrap(), expected);
}

#[test]
fn wrong_patterns_are_refused_and_rank_0_changes_nothing() {
    let with = |rank, adapted, trained| {
        model(AdamConfig::new().init()).with_lora(Lora::new(rank, 1.0), adapted, trained)
    };
    assert_fails(with(2, "norm", ""), "the pattern `norm` matches no frozen matrix");
    assert_fails(with(2, "layers", "haed"), "did you mean `head`?");
    assert_eq!(with(0, "layers", "head").unwrap().trainable().len(), 10);
}

use burn::module::ParamGroup;
use burn::optim::{AdamWConfig, LambConfig, SgdConfig};
use firebox::burn::fused_adamw;
use firebox::{Group, Learner, Model, Persist, Weights};
use firebox_tests::warnings;

use crate::{assert_fails, largest_gap, model, train};

#[test]
fn a_groups_decay_takes_the_place_of_the_optimizers() {
    let adamw = |decay| AdamWConfig::new().with_weight_decay(decay);
    let vectors = ParamGroup::from_any_predicates(vec!["bias", "gamma", "beta"]);
    let burns = adamw(0.5).init().with_group(vectors, adamw(0.0).build(), None);
    let burns =
        burns.with_group(ParamGroup::from_predicate("head.weight"), adamw(0.25).build(), None);
    let mut ours = Learner::new(model(fused_adamw(&adamw(0.5))), 0.1)
        .group(Group::new("head", "head").weight_decay(0.25))
        .and_then(|learner| learner.group(Group::biases_and_norms().weight_decay(0.0)))
        .unwrap();
    assert_eq!(train(&mut ours, 0..5), train(&mut Learner::new(model(burns), 0.1), 0..5));
}

#[test]
fn a_decay_is_refused_where_the_step_depends_on_the_weights() {
    let learner = Learner::new(model(LambConfig::new().init()), 0.1);
    assert_fails(
        learner.group(Group::biases_and_norms().weight_decay(0.0)),
        "its decay cannot be replaced",
    );
}

#[test]
fn the_rate_falls_by_layer() {
    let [start, mut plain, grouped] =
        [(); 3].map(|()| Learner::new(model(SgdConfig::new().init()), 0.1));
    let mut grouped = grouped.group(Group::new("body", "layers|norm").rate_by_layer(0.5)).unwrap();
    let (start, plain, grouped) =
        (start.model().read_weights().unwrap(), train(&mut plain, 0..1), train(&mut grouped, 0..1));
    for (path, share) in [
        ("head.weight", 1.0),
        ("layers.2.weight", 1.0),
        ("layers.0.weight", 0.25),
        ("norm.gamma", 0.125),
    ] {
        let found =
            largest_gap(&grouped[path], &start[path]) / largest_gap(&plain[path], &start[path]);
        assert!((found - share).abs() < 1e-3, "{path} moved by {found}");
    }
}

#[test]
fn a_frozen_layer_has_no_gradient_no_optimizer_state_and_no_new_statistics() {
    let group = Group::new("body", "layers|norm").frozen(1..3);
    let mut learner = Learner::new(model(AdamWConfig::new().init()), 0.1).group(group).unwrap();
    learner.watch_gradients(true);
    let (before, after) = (train(&mut learner, 0..1), train(&mut learner, 1..2));
    let changed = Vec::from_iter(before.keys().filter(|path| before[*path] != after[*path]));
    let saved = learner.model().save().unwrap();
    let head = ["head.bias", "head.weight"];
    assert_eq!(changed, head);
    assert_eq!(Vec::from_iter(learner.gradients().unwrap().keys()), head);
    assert_eq!(Vec::from_iter(saved.child("optimizer").unwrap().children().keys()), head);

    let thawed = train(&mut learner, 2..4);
    assert!(before.keys().all(|path| before[path] != thawed[path]));
}

#[test]
fn a_thaw_leaves_frozen_what_the_program_has_frozen() {
    let mut model = model(SgdConfig::new().init());
    model.map_module(|net| crate::Net { head: burn::module::Module::no_grad(net.head), ..net });
    let own = model.trainable();
    let mut learner =
        Learner::new(model, 0.1).group(Group::new("ends", "layers.0|head").frozen(..1)).unwrap();
    assert_eq!(learner.model().trainable().len(), own.len() - 2);
    train(&mut learner, 0..1);
    assert_eq!(learner.model().trainable(), own);
}

#[test]
fn a_resume_with_other_groups_follows_them_with_a_warning() {
    let new = |until| {
        Learner::new(model(AdamWConfig::new().init()), 0.1)
            .group(Group::new("body", "layers").frozen(..until))
            .unwrap()
    };
    let (mut first, mut second) = (new(9), new(1));
    train(&mut first, 0..2);
    let ((), said) = warnings::during(|| second.load(&first.save().unwrap()).unwrap());
    assert!(said.len() == 1 && said[0].contains("frozen 0..9, and it goes on with"), "{said:?}");
    assert!(second.model().trainable().contains("layers.0.weight"));
}

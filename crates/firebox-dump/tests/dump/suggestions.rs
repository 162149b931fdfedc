use firebox_core::{Backend, Host, HostTensor};
use firebox_dump::{Comparator, Rules, Side, Verdict, suggest_rules};

fn random(shape: &[usize], seed: u64) -> HostTensor {
    let dice = Host::new();
    dice.seed(seed);
    let values = (0..shape.iter().product()).map(|_: usize| dice.random() as f32 - 0.5);
    HostTensor::new(shape, values.collect()).unwrap()
}

fn transposed(matrix: &HostTensor) -> HostTensor {
    let (&[rows, columns], values) = (matrix.shape(), matrix.values::<f32>().unwrap()) else {
        panic!()
    };
    let moved = (0..rows * columns).map(|at| values[at % rows * columns + at / rows]);
    HostTensor::new([columns, rows], moved.collect()).unwrap()
}

/// The draft, after checking that it brings the sides to a strict match.
fn matching_draft(
    baseline: Vec<(String, HostTensor)>,
    target: Vec<(String, HostTensor)>,
) -> String {
    let (baseline, target) =
        (Side::from_tensors("theirs", baseline), Side::from_tensors("ours", target));
    let draft = suggest_rules(&baseline, &target).unwrap();
    let comparator = Comparator::new().rules(Rules::from_toml(&draft).unwrap()).strict(true);
    let report = comparator.compare(&baseline, &target).unwrap();
    assert_eq!(report.verdict(), Verdict::Match, "{draft}\n{report}");
    draft
}

#[test]
fn one_rule_serves_all_layers_and_values_tell_square_weights_apart() {
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for layer in 0..12 {
        let [query, key] = [0, 1].map(|kind| random(&[4, 4], 2 * layer + kind));
        let (ones, zeros) =
            (HostTensor::vector(vec![1.0f32; 4]), HostTensor::vector(vec![0.0f32; 4]));
        for (their_name, our_name, tensor) in [
            ("a.weight", "second.weight", query),
            ("b.weight", "first.weight", key),
            ("LayerNorm.weight", "norm.gamma", ones),
            ("LayerNorm.bias", "norm.beta", zeros),
        ] {
            let moved =
                if tensor.shape().len() == 2 { transposed(&tensor) } else { tensor.clone() };
            theirs.push((format!("encoder.layer.{layer}.{their_name}"), tensor));
            ours.insert(0, (format!("blocks.{layer}.{our_name}"), moved));
        }
    }
    let draft = matching_draft(theirs, ours);
    assert_eq!([draft.matches("[[rename]]").count(), draft.matches("[[tensor]]").count()], [4, 2]);
    assert!(draft.contains(
        "from = 'encoder\\.layer\\.(\\d+)\\.a\\.weight'\nto = 'blocks.${1}.second.weight'"
    ));
    assert!(!draft.contains('#'), "{draft}");
}

#[test]
fn layers_that_are_numbered_otherwise_and_odd_names_get_their_own_rules() {
    let named = |names: [&str; 3]| {
        Vec::from_iter((0..).zip(names).map(|(seed, name)| (name.into(), random(&[5], seed))))
    };
    let draft = matching_draft(
        named(["net.0.w", "net.2.w", "it's (a)\n\u{7f}"]),
        named(["fc.0.w", "fc.1.w", "$1"]),
    );
    assert_eq!(draft.matches("[[rename]]").count(), 3);
}

#[test]
fn a_guess_is_marked_and_what_is_left_is_listed() {
    let baseline =
        [("fc.weight", random(&[2, 3], 0)), ("same", random(&[7], 1)), ("extra", random(&[9], 2))];
    let target = [("linear.weight", random(&[3, 2], 3)), ("same", random(&[7], 4))];
    let draft = suggest_rules(&Side::from_tensors("a", baseline), &Side::from_tensors("b", target))
        .unwrap();
    assert_eq!(draft.matches("# a guess").count(), 2, "{draft}");
    assert!(draft.contains("a b -> b a") && !draft.contains("same"), "{draft}");
    assert!(draft.ends_with("# Only the baseline has:\n#   extra\n"), "{draft}");
}

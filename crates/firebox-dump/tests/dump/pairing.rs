use firebox_dump::{Comparator, Reason, Side, Status, Verdict};
use tempfile::TempDir;

use crate::{compared, dumped, fixture, ramp};

/// A run whose `x` has these values, one a step.
fn series(values: &[f32]) -> TempDir {
    dumped(|dumper| {
        for &value in values {
            dumper.dump("x", value).unwrap();
            dumper.step();
        }
    })
}

#[test]
fn the_first_divergence_goes_by_execution_not_by_name_or_size() {
    let run = |error: f32| {
        dumped(|dumper| {
            for (name, value) in [("z", 1.0), ("m", 1.0 + error), ("a", 1.0 + 50.0 * error)] {
                dumper.dump(name, value).unwrap();
            }
        })
    };
    let report = compared(&Comparator::new(), run(0.0), run(0.01));
    assert_eq!(report.first_divergence().unwrap().name, "m");
    let has_statistics: Vec<_> =
        report.tensors().iter().map(|row| row.target.statistics.is_some()).collect();
    assert_eq!(has_statistics, [false, true, false]);
}

#[test]
fn a_target_without_an_order_takes_the_baselines() {
    let baseline = Side::from_tensors("run", [("first", ramp(&[3])), ("second", ramp(&[2, 3]))]);
    let report =
        Comparator::new().compare(&baseline, &Side::open(fixture("arrays.npz")).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(report.tensors().iter().map(|row| &row.name)), ["first", "second"]);
}

#[test]
fn steps_pair_with_themselves_unless_an_offset_is_given() {
    let (baseline, target) = (series(&[1.0, 2.0, 3.0]), series(&[9.0, 1.0, 2.0]));
    let later = Comparator::new().steps(1..);
    assert_eq!(compared(&later, &baseline, &target).count(Status::Fail), 2);
    let report = compared(&later.baseline_start(0), &baseline, &target);
    assert_eq!(report.count(Status::Pass), 2);
    assert_eq!(Vec::from_iter(report.only_in_baseline().map(|value| value.step)), [Some(2)]);
}

#[test]
fn a_value_without_a_step_meets_the_first_selected_step() {
    let dir = series(&[1.0, 2.0]);
    let steps = Side::open(&dir).unwrap();
    let plain = Side::from_tensors("plain", [("x", 2.0f32.into())]);
    for (baseline, target) in [(&steps, &plain), (&plain, &steps)] {
        assert_eq!(Comparator::new().compare(baseline, target).unwrap().count(Status::Fail), 1);
        Comparator::new().steps(1..).compare(baseline, target).unwrap().assert_match();
    }
}

#[test]
fn what_only_one_side_has_is_reported_and_fails_a_strict_comparison() {
    let side =
        |names: &[&str]| Side::from_tensors("run", names.iter().map(|&name| (name, ramp(&[2]))));
    let (short, long) = (side(&["x"]), side(&["x", "x"]));
    let report = Comparator::new().compare(&short, &long).unwrap();
    assert_eq!(report.verdict(), Verdict::Match);
    let extra = &report.tensors()[1];
    assert_eq!((extra.duplicate_index, extra.reason), (1, Some(Reason::NoBaseline)));
    assert_eq!(Comparator::new().compare(&long, &short).unwrap().only_in_baseline().count(), 1);

    let verdict = |baseline, target| {
        Comparator::new().strict(true).compare(baseline, target).unwrap().verdict()
    };
    assert_eq!([verdict(&short, &long), verdict(&long, &short)], [Verdict::Mismatch; 2]);
    assert_eq!(verdict(&long, &long), Verdict::Match);
    assert_eq!(verdict(&short, &side(&["y"])), Verdict::NothingCompared);
}

#[test]
fn a_filter_sees_whole_names_and_tags() {
    let dir = dumped(|dumper| {
        dumper.dump_tagged("attn/q", 1.0f32, &[("layer", &1)]).unwrap();
        dumper.dump_tagged("mlp", 1.0f32, &[("layer", &2)]).unwrap();
    });
    for (filter, name) in [("^attn/q$", "attn/q"), ("name=attn/", "attn/q"), ("layer=2", "mlp")] {
        let report = compared(&Comparator::new().filter(filter).strict(true), &dir, &dir);
        report.assert_match();
        assert_eq!(Vec::from_iter(report.tensors().iter().map(|row| &row.name)), [name]);
    }
}

#[test]
fn a_repeated_name_is_paired_in_order_though_only_one_side_tags_it() {
    let layers = |tag: Option<&str>| {
        dumped(|dumper| {
            for layer in 0..3u8 {
                tag.inspect(|tag| dumper.set_context(tag, layer));
                dumper.dump("hidden", f32::from(layer)).unwrap();
            }
        })
    };
    let [bare, ours, theirs] = [None, Some("layer"), Some("layer_id")].map(layers);
    for (baseline, target) in [(&bare, &ours), (&ours, &bare), (&theirs, &ours)] {
        compared(&Comparator::new().strict(true), baseline, target).assert_match();
    }
    compared(&Comparator::new().filter("layer=2"), &bare, &ours).assert_match();
}

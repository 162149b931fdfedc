use firebox_core::{Host, HostTensor};
use firebox_dist::Communicator;
use firebox_dump::{Comparator, DumpConfig, Dumper, Reason, Report, Rules, Side, Status};

use crate::{floats, judged, mapped, ramp, toml};

/// Compares one tensor with the shards that the ranks of the target dump.
fn against_shards(setting: &str, whole: HostTensor, shards: &[Option<HostTensor>]) -> Report {
    let dir = tempfile::tempdir().unwrap();
    Communicator::run_threads(shards.len(), |ranks| {
        let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.path()))?;
        let tags: &[(_, &dyn std::fmt::Display)] = &[("tp_rank", &ranks.rank())];
        shards[ranks.rank()]
            .iter()
            .try_for_each(|shard| dumper.dump_tagged("x", shard.clone(), tags))
    })
    .unwrap();
    let comparator = Comparator::new().rules(toml(&format!("[[tensor]]\nname = 'x'\n{setting}")));
    let baseline = Side::from_tensors("whole", [("x", whole)]);
    comparator.strict(true).compare(&baseline, &Side::open(&dir).unwrap()).unwrap()
}

#[test]
fn each_setting_comes_from_the_first_table_that_has_it() {
    let rules = toml(
        "threshold = 0.5
         [[tensor]]
         name = 'tens'
         threshold = 1
         [[tensor]]
         name = 't.*'
         floor = 1e-6
         [[tensor]]
         name = 'other|tensor'
         threshold = 1e-12
         floor = 5",
    );
    assert_eq!(judged(&rules, &floats(&[0.0]), &floats(&[1e-7])).status, Status::Pass);
    let row = judged(&rules, &floats(&[1.0]), &floats(&[1.0001]));
    assert_eq!((row.status, row.threshold), (Status::Fail, Some(1e-12)));
}

#[test]
fn a_file_can_build_on_sglangs_rules() {
    let scaled = mapped(&ramp(&[9]), |v| v * 1.01);
    assert_eq!(judged(&toml("base = 'sglang'"), &ramp(&[9]), &scaled).status, Status::Pass);
}

#[test]
fn names_are_renamed_or_ignored_and_idle_rules_are_reported() {
    let rules = toml(
        r"rename = [{ from = 'layers\.(\d+)\.weight', to = 'blocks.${1}.gamma' }, { from = 'typo', to = 'x' }]
          tensor = [{ name = '.*tracked', ignore = true }]",
    );
    let baseline =
        Side::from_tensors("b", [("layers.12.weight", ramp(&[2])), ("tracked", ramp(&[1]))]);
    let target = Side::from_tensors("t", [("blocks.12.gamma", ramp(&[2]))]);
    let report = Comparator::new().rules(rules).strict(true).compare(&baseline, &target).unwrap();
    report.assert_match();
    assert!(report.to_string().contains("Rules that match no name:\n  typo\n\n"), "{report}");
}

#[test]
fn a_baseline_is_rearranged_as_einops_would() {
    let check = |setting: &str, from: &[usize], to: &[usize], values: &[f32]| {
        let rules = toml(&format!("[[tensor]]\nname = 'tensor'\nrearrange = {setting}"));
        let row = judged(&rules, &ramp(from), &floats(values).reshape(to).unwrap());
        assert_eq!((row.status, row.baseline.unwrap().shape.unwrap()), (Status::Pass, to.into()));
    };
    let transposed = [0.0, 3.0, 1.0, 4.0, 2.0, 5.0];
    check("'o i -> i o'", &[2, 3], &[3, 2], &transposed);
    check("'(h d) -> d 1 h'\naxes = { h = 2 }", &[6], &[3, 1, 2], &transposed);
    check("'a () b -> (b a)'", &[2, 1, 3], &[6], &transposed);
    check("'c ... -> ... c'", &[2, 3, 1], &[3, 1, 2], &transposed);
    check("'c ... -> (...) c'", &[2, 3, 1], &[3, 2], &transposed);
    check("'a b -> b a'", &[0, 3], &[3, 0], &[]);
}

#[test]
fn a_rearrangement_that_does_not_fit_fails_its_tensor() {
    for setting in ["'a b -> b a'", "'(a b) -> b a'\naxes.a = 4"] {
        let rules = toml(&format!("[[tensor]]\nname = 'tensor'\nrearrange = {setting}"));
        let row = judged(&rules, &ramp(&[6]), &ramp(&[6]));
        assert_eq!((row.status, row.reason), (Status::Fail, Some(Reason::RuleFailed)));
        assert!(row.error.unwrap().contains("does not fit [6]"));
    }
}

#[test]
fn shards_are_concatenated_or_summed() {
    let part = |shape: [usize; 2], values: &[f32]| floats(values).reshape(shape).ok();
    let columns = [part([2, 2], &[0.0, 1.0, 3.0, 4.0]), part([2, 1], &[2.0, 5.0])];
    against_shards("target_shards = { concat = -1 }", ramp(&[2, 3]), &columns).assert_match();
    let rows = [part([1, 3], &[0.0, 1.0, 2.0]), part([0, 3], &[]), part([1, 3], &[3.0, 4.0, 5.0])];
    against_shards("shards = { concat = 0 }", ramp(&[2, 3]), &rows).assert_match();

    // Thirds are not exact, so this also needs the threshold of `f32`, not that of the sum's type.
    let thirds = vec![Some(mapped(&ramp(&[3000]), |v| v / 3.0)); 3];
    against_shards("shards = 'sum'", ramp(&[3000]), &thirds).assert_match();
    assert_eq!(
        against_shards("shards = 'sum'", ramp(&[3000]), &thirds[..2]).count(Status::Fail),
        1
    );
}

#[test]
fn shards_that_are_missing_or_do_not_fit_fail() {
    let part = |len| Some(ramp(&[len]));
    for (setting, shards, why) in [
        ("shards = 'sum'", [part(2), None, part(2)], "among the ranks [0, 2]"),
        ("shards = 'sum'", [part(2), part(3), None], "f32[2] and f32[3] do not fit"),
        ("shards.concat = 1", [part(2), part(2), None], "has no dimension 1"),
    ] {
        let report = against_shards(setting, ramp(&[2]), &shards);
        assert!(
            report.first_divergence().unwrap().error.as_ref().unwrap().contains(why),
            "{report}"
        );
    }
}

#[test]
fn a_mistake_in_the_rules_is_named() {
    let table = |setting: &str| format!("\n[[tensor]]\nname = 'x'\n{setting}");
    for (text, why) in [
        ("treshold = 1".into(), "unknown field `treshold`"),
        ("version = 2\nnew_setting = true".into(), "version 1, not 2"),
        ("threshold = nan".into(), "zero or more"),
        ("rename = [{ from = 'a)(b', to = '' }]".into(), "unopened group"),
        ("rename = [{ from = '(a)', to = '$1_x' }]".into(), "no group `1_x`"),
        (r"rename = [{ from = '(a)', to = '\1' }]".into(), "backslash"),
        (table("floor = -1"), "line 2: the floor must be"),
        (table("rearrange = 'a b'"), "no `->`"),
        (table("rearrange = 'a b -> a c'"), "same axes"),
        (table("rearrange = 'a a -> a a'"), "`a` twice"),
        (table("rearrange = '(a b) -> a b'"), "give all sizes but one"),
        (table("rearrange = '(a b -> a b'"), "`(a` is not the name"),
        (table("shards = 'mean'"), "unknown variant `mean`"),
    ] {
        let error = Rules::from_toml(&text).unwrap_err().to_string();
        assert!(error.contains(why), "{text}: {error}");
    }
}

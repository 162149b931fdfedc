use firebox_dump::{Comparator, Report, Side, Verdict};
use serde_json::json;

use crate::floats;

fn report(name: &str) -> Report {
    let side = |title, scale: f32, extra| {
        let tensors = [("input", [1.0, 2.0]), (name, [scale, 2.0 * scale]), (extra, [0.0, 0.0])];
        Side::from_tensors(title, tensors.map(|(name, values)| (name, floats(&values))))
    };
    Comparator::new().compare(&side("good", 1.0, "old"), &side("bad", 2.0, "new")).unwrap()
}

#[test]
fn the_text_leads_with_the_first_divergence() {
    let expected = "\
First divergence: scores
  rel_diff       2.00e-1, threshold 1.00e-7
  max_abs_diff   2.00e0 at [1]: baseline 2.0, target 4.0
  mean_abs_diff  1.50e0
  hint           the target is the baseline times a constant factor of 2.0
  baseline       f32[2]
                 mean 1.5, std 0.70711, min 1.0, max 2.0, p1 1.01, p5 1.05, p95 1.95, p99 1.99
  target         f32[2]
                 mean 3.0, std 1.4142, min 2.0, max 4.0, p1 2.02, p5 2.1, p95 3.9, p99 3.98
  last match     input
  compared       baseline good with target bad

status  step  rank  name    rel_diff  max_abs_diff  mean_abs_diff  note
pass    -     -     input   0         0             0
FAIL    -     -     scores  2.00e-1   2.00e0        1.50e0         the target is the baseline times a constant factor of 2.0
skip    -     -     new     -         -             -              only in the target

Only in the baseline:
  old

1 passed, 1 failed, 1 skipped, 1 only in the baseline; the first to fail is scores";
    assert_eq!(report("scores").to_string(), expected);
}

#[test]
fn the_json_names_the_verdict_and_the_first_divergence() {
    let json = serde_json::to_value(report("scores")).unwrap();
    assert_eq!(json["verdict"], "mismatch");
    assert_eq!(json["first_divergence"], json["tensors"][1]);
    assert_eq!(json["first_divergence"]["hint"], json!({ "kind": "factor", "factor": 2.0 }));
    assert_eq!(json["unpaired_baseline"], json!([{ "name": "old", "file": null }]));
}

#[test]
fn a_name_stays_text_on_the_page_and_in_the_terminal() {
    let report = report("</title><script>\"'&\x1b[2J\n");
    let page = report.to_html();
    assert!(page.contains(r"&lt;/title&gt;&lt;script&gt;&quot;&#39;&amp;\u{1b}[2J\n"));
    assert!(!page.contains("<script") && !page.contains("http"));
    assert_eq!(page.matches("class=\"mark").count(), 2);
    assert!(!report.to_string().contains('\x1b'));
}

#[test]
fn the_report_says_first_if_most_tensors_found_no_partner() {
    let report = |baseline: &str, target: &str| {
        let side = |names: &str| Side::from_tensors("run", names.chars().map(|c| (c, 1f32.into())));
        Comparator::new().compare(&side(baseline), &side(target)).unwrap()
    };
    let most = report("abc", "axyz");
    let warning = "Most tensors found no partner: 2 of 3 in the baseline, 3 of 4 in the target";
    assert_eq!((most.to_string().lines().next(), most.verdict()), (Some(warning), Verdict::Match));
    assert_eq!(serde_json::to_value(&most).unwrap()["warning"], warning);
    assert!(most.to_html().split("<h1>").nth(1).unwrap().starts_with(warning));
    for (baseline, target, warns) in [("abc", "a", true), ("a", "abc", true), ("ab", "ax", false)] {
        assert_eq!(report(baseline, target).to_string().starts_with("Most tensors"), warns);
    }
}

use firebox_tests::{cases, engine_cases};

/// One epoch of one batch.
const SOUND: &str = r#"{"name":"sound","data":{"kind":"list","first":0,"len":1},
"handlers":[{"on":[{"event":"completed"}],"do":[]}],"steps":[{"op":"run","expect":{
"outcome":"finished","output":1,"warnings":0,
"state":{"epoch":1,"iteration":1,"epoch_length":1,"max_epochs":1,"max_iters":null},
"trace":"S:0:0 ES:1:0 GS:1:0 GC:1:0=0 IS:1:1=0 P=0 IC:1:1 EC:1:1 C:1:1 h0"}}]}"#;

/// The failure of the sound case with `from` replaced by `to`.
fn failure_with(from: &str, to: &str) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, SOUND.replace('\n', "").replacen(from, to, 1)).unwrap();
    let [verdict] = engine_cases::replay_file(file.path()).unwrap().try_into().unwrap();
    verdict.failure
}

#[track_caller]
fn check_failures(changes: &[(&str, &str, &str)]) {
    assert_eq!(failure_with("", ""), None);
    for (from, to, message) in changes {
        let failure = failure_with(from, to).unwrap_or_default();
        assert!(failure.contains(message), "with `{to}` the failure is `{failure}`");
    }
}

#[test]
fn every_recorded_case_holds() {
    for (file, count) in [("named.jsonl", 109), ("random.jsonl", 300)] {
        let mut verdicts = engine_cases::replay_file(&cases("engine").join(file)).unwrap();
        assert_eq!(verdicts.len(), count);
        verdicts.retain(|verdict| verdict.failure.is_some());
        assert!(verdicts.is_empty(), "{verdicts:#?}");
    }
}

#[test]
fn each_wrong_expectation_is_named() {
    check_failures(&[
        ("P=0", "P=9", "step 1: token 6 of the trace should be `P=9`, but is `P=0`"),
        (" h0", "", "token 10 of the trace should be the end, but is `h0`"),
        (" h0", " h0 h1", "token 11 of the trace should be `h1`, but is the end"),
        ("finished", "terminated", "the outcome should be"),
        (r#""epoch":1"#, r#""epoch":2"#, "the state should be"),
        (r#""output":1"#, r#""output":null"#, "the output should be None"),
        (r#""warnings":0"#, r#""warnings":1"#, "the number of warnings should be 1"),
    ]);
}

#[test]
fn an_endless_run_is_cut_short() {
    check_failures(&[("list", "infinite", "should be `EC:1:1`, but is `GS:1:1`")]);
}

#[test]
fn a_malformed_case_is_a_failure() {
    check_failures(&[
        ("{", "[", "not an engine case"),
        ("list", "heap", "unknown variant `heap`"),
        (r#""completed""#, r#""done""#, "there is no event `done`"),
        (r#""completed""#, r#""completed","every":0"#, "must be 1 or more"),
        (r#""do":[]"#, r#""do":["set_data"]"#, "the handler has no `data`"),
        (r#""steps":["#, r#""steps":[{"op":"detach","handler":7},"#, "there is no handler 7"),
        (r#""steps":["#, r#""steps":[],"others":["#, "it expects nothing"),
        (r#""op":"run""#, r#""op":"run","max_epochs":1,"max_iters":1"#, "it has both"),
    ]);
    assert!(engine_cases::replay_file(&cases("engine").join("missing.jsonl")).is_err());
}

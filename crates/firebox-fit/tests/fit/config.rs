use std::collections::BTreeMap;
use std::path::PathBuf;

use firebox_core::Result;
use firebox_fit::config_from;
use serde::{Deserialize, Serialize};

use crate::assert_fails;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Job {
    out: PathBuf,
    note: Option<String>,
    seed: u64,
    widths: Vec<u8>,
    optimizer: Optimizer,
    schedule: Schedule,
    weights: BTreeMap<String, f64>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Optimizer {
    rate: f32,
    nesterov: bool,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Schedule {
    #[default]
    Constant,
    Steps {
        every: u64,
        factor: f64,
    },
}

fn read(file: &str, arguments: &[&str]) -> Result<Job> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.TOML");
    std::fs::write(&path, file).unwrap();
    let defaults = Job { optimizer: Optimizer { rate: 0.1, nesterov: true }, ..Job::default() };
    config_from(defaults, arguments.iter().map(PathBuf::from).chain([path]))
}

#[test]
fn arguments_change_the_file_and_that_changes_the_defaults() {
    let file = "out = 'a'\nseed = 1\nschedule.steps = { every = 3, factor = 0.5 }\n[optimizer]\nrate = 1\n";
    let job = read(file, &["seed=18_446", "widths=[4, 2]", "weights.web=0.7"]).unwrap();
    let expected = Job {
        out: "a".into(),
        note: None,
        seed: 18_446,
        widths: vec![4, 2],
        optimizer: Optimizer { rate: 1.0, nesterov: true },
        schedule: Schedule::Steps { every: 3, factor: 0.5 },
        weights: [("web".into(), 0.7)].into(),
    };
    assert_eq!(job, expected);
    let as_saved = format!("\u{feff}{}", file.replace('\n', "\r\n"));
    assert_eq!(read(&as_saved, &[]).unwrap(), read(file, &[]).unwrap());
}

#[test]
fn a_field_of_text_takes_any_argument_as_it_is() {
    for text in ["007", "1e3", "true", "a=b c", "[x", "2024-01-01"] {
        let job = read("", &[&format!("out={text}"), &format!("note={text}")]).unwrap();
        assert_eq!((job.out.to_str(), job.note.as_deref()), (Some(text), Some(text)));
    }
}

#[test]
fn a_mistake_is_named() {
    for (file, argument, message) in [
        ("", "sead=1", "there is no key `sead`; did you mean `seed`?"),
        ("", "optimizer.rat=1", "did you mean `optimizer.rate`"),
        ("", "seed.low=1", "there is no key `seed.low`"),
        ("", "quux=1", "there is no key `quux`; --help lists them"),
        ("[optimizer]\nnestrov = true", "seed=1", "job.TOML: there is no key `optimizer.nestrov`"),
        ("seed = ", "seed=1", "line 1"),
        ("", "seed=-1", "`seed` cannot be -1: invalid value"),
        ("", "seed=1,5", r#"`seed` cannot be "1,5""#),
        ("", "schedule=cosine", "expected `constant` or `steps`"),
        ("", "--seed", "neither `key=value` nor a `.toml` file"),
        ("", "seed=1", "`out` is not set; add `out=...`"),
    ] {
        assert_fails(read(file, &[argument]), message);
    }
}

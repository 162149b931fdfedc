//! The order follows from the records, and not from their files.

use std::ops::Range;
use std::path::Path;

use firebox_data::Corpus;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{
    all, assert_fails, corpus, fixture, folder_with, json_lines, text, try_all, write,
};

/// Both sides of a split, in windows so small that every record's size matters.
fn orders(corpus: Corpus) -> [Vec<String>; 2] {
    <[_; 2]>::from(corpus.shuffle_within(900, 2).split(0.2, 0).unwrap()).map(all)
}

#[track_caller]
fn check(names: [&str; 3], spell: impl Fn(Range<usize>) -> String) {
    let parts = [0..40, 40..65, 65..120];
    let (clean, other) = (folder_with(&[]), folder_with(&[]));
    for (index, part) in parts.into_iter().enumerate() {
        write(clean.path().join(format!("{index}.jsonl")), json_lines(part.clone()));
        write(other.path().join(names[index]), spell(part));
    }
    for name in ["README.md", "_SUCCESS", ".hidden/a.jsonl", "picture.png"] {
        write(other.path().join(name), "no record");
    }
    write(other.path().join("empty.jsonl"), "");
    assert_eq!(orders(corpus(&other).skip_bad_records()), orders(corpus(&clean)));
}

const PLAIN: [&str; 3] = ["a.jsonl", "b.jsonl", "c.jsonl"];

#[test]
fn names_folders_and_compression_change_nothing() {
    check(["z.json.gz", "deep/er/y.NDJSON", "x.jsonl.gz"], json_lines);
    #[cfg(feature = "zstd")]
    check(["c.jsonl.zst", "b.jsonl", "a.jsonl.zst"], json_lines);
}

#[test]
fn marks_line_ends_blank_lines_and_skipped_records_change_nothing() {
    for end in ["\r\n", "\r", "\n\n \t\r\n", "\n\u{feff}", "\n{\"text\": 3}\n"] {
        check(PLAIN, |part| format!("\u{feff}{}", json_lines(part).replace('\n', end)));
    }
    check(PLAIN, |part| json_lines(part).trim_end().into());
}

#[test]
fn escapes_spaces_and_other_fields_change_nothing() {
    let line = |number| {
        let escaped = String::from_iter(text(number).bytes().map(|byte| format!("\\u{byte:04x}")));
        let other = json!({ "text": "x".repeat(number) });
        format!(" {{ \"meta\" : {other}, \"text\" :\t\"{escaped}\", \"id\": 1e3 }} \n")
    };
    check(PLAIN, |part| part.map(line).collect());
}

#[test]
fn pythons_nan_and_infinity_are_null_outside_strings() {
    let line = r#"{"a": [NaN, -Infinity], "text": "\"NaN\\", "b": Infinity}"#;
    assert_eq!(all(corpus(folder_with(&[("a.jsonl", line)]).path())), [r#""NaN\"#]);
}

#[test]
fn lines_of_text_are_the_same_records() {
    check(["a.txt", "b.txt.gz", "c.md"], |part| part.map(|number| text(number) + "\r\n").collect());
}

#[test]
fn listed_files_are_a_corpus_in_any_order() {
    let folder = folder_with(&[("x/a.txt", "1"), ("y/a.txt.gz", "2"), ("y/b.txt", "3")]);
    let files = ["y/a.txt.gz", "x/a.txt"].map(|name| folder.path().join(name));
    assert_eq!(all(Corpus::from_files(files).unwrap()), ["1", "2"]);
}

#[test]
fn the_order_of_keys_and_the_form_of_numbers_change_no_split() {
    let held_out = |spell: fn(usize) -> String| {
        let folder = folder_with(&[("a.jsonl", &String::from_iter((0..60).map(spell)))]);
        let corpus = Corpus::<Value>::open(&folder).unwrap().split(0.5, 0).unwrap().1;
        try_all(corpus.stream().map(|value| value["a"].as_f64()).batch(9)).unwrap()
    };
    let expected = held_out(|number| format!("{{\"a\": {number}, \"b\": [true]}}\n"));
    assert_eq!(held_out(|number| format!("{{\"b\": [true], \"a\": {number}.0}}\n")), expected);
    assert!((20..40).contains(&expected.len()));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Row {
    text: String,
    tags: Vec<u32>,
    score: Option<f32>,
}

fn rows(path: &Path) -> Vec<Row> {
    try_all(Corpus::open(path).unwrap().shuffle_within(400, 1).stream().batch(4)).unwrap()
}

#[test]
fn files_of_pythons_libraries_read_like_the_plain_one() {
    let expected = rows(&fixture("rows.jsonl"));
    let third = Row { text: "2: naïve\n🔥 \"x\"".into(), tags: vec![0, 1], score: Some(0.5) };
    assert!(expected.len() == 12 && expected.contains(&third));
    let has_parquet = cfg!(feature = "parquet");
    for (name, has_feature) in [
        ("rows.jsonl.gz", true),
        ("rows.jsonl.zst", cfg!(feature = "zstd")),
        ("rows.snappy.parquet", has_parquet),
        ("rows.zstd.parquet", has_parquet),
    ] {
        if has_feature {
            assert_eq!(rows(&fixture(name)), expected, "{name}");
        } else {
            let read = try_all(corpus(fixture(name)).stream().batch(1));
            assert_fails(read, &[name, "needs firebox's feature"]);
        }
    }
}

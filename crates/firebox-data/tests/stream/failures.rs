//! Bad records, bad files and bad settings.

use std::collections::{BTreeSet, HashSet};
use std::fs;

use firebox_core::Result;
use firebox_data::{Corpus, DataStream, Document, Tokenizer};
use firebox_engine::{Position, Source};

use crate::support::{
    all, assert_fails, at, corpus, folder_with, json_lines, number, shards, take, texts, try_all,
    write,
};

fn read(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let folder = folder_with(&[]);
    write(folder.path().join(name), content);
    try_all(texts(Corpus::open(folder.path().join(name))?, 2))
}

#[test]
fn a_bad_record_is_named_by_its_file_and_line() {
    for (line, cause) in [
        (&br#"{"txet": "a"}"#[..], "missing field `text` at column 13"),
        (br#"{"text": null}"#, "expected a string"),
        (br#"{"text": "a"#, "one whole JSON object"),
        (b"{\"text\": \"caf\xe9\"}", "not UTF-8"),
    ] {
        let content = [b"{\"text\": \"good\"}\r\n\r\n", line].concat();
        assert_fails(read("a.jsonl.gz", content), &["a.jsonl.gz, line 3", cause]);
    }
    assert_fails(read("a.txt", b"\xff\xfea\0\n\0"), &["a.txt, line 1", "not UTF-8"]);
    assert_fails(read("a.txt", b"a\0\n\0"), &["a.txt, line 1", "not UTF-8"]);
    let book = read("a.jsonl", format!("{:?}", "é".repeat(9999))).unwrap_err().to_string();
    assert!(book.len() < 500 && book.contains("expected struct Document"), "{book}");
}

#[cfg(feature = "parquet")]
#[test]
fn a_bad_parquet_file_is_named() {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    struct Scored {
        score: f32,
    }
    let path = crate::support::fixture("rows.snappy.parquet");
    let scored = try_all(Corpus::<Scored>::open(&path).unwrap().stream().batch(1));
    assert_fails(scored, &["rows.snappy.parquet, row 4", "null"]);
    assert_fails(read("a.parquet", &fs::read(path).unwrap()[..900]), &["cannot read", "a.parquet"]);
}

#[test]
fn a_record_past_the_limit_is_refused_and_not_skipped() {
    let folder = folder_with(&[("a.txt.gz", "four\nfive!\n")]);
    let limited = |bytes| corpus(&folder).skip_bad_records().max_record_bytes(bytes);
    assert_fails(try_all(texts(limited(4), 1)), &["a.txt.gz, line 2", "more than 4 bytes"]);
    assert_eq!(all(limited(5)), ["four", "five!"]);
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_not_skipped() {
    let folder = folder_with(&[("a.jsonl.gz", &json_lines(0..100))]);
    let path = folder.path().join("a.jsonl.gz");
    fs::write(&path, &fs::read(&path).unwrap()[..1500]).unwrap();
    assert_fails(
        try_all(texts(corpus(&path).skip_bad_records(), 1)),
        &["cannot read", "a.jsonl.gz"],
    );
}

#[test]
fn what_is_no_corpus_is_refused() {
    let open = |files: &[(&str, &str)]| Corpus::<Document>::open(folder_with(files).path());
    assert_fails(open(&[("a.csv", "text")]), &["has no file that ends in .jsonl"]);
    assert_fails(open(&[("a.jsonl", ""), ("a.jsonl.gz", "")]), &["a.jsonl.gz", "twice"]);
    assert_fails(Corpus::<Document>::open("missing.jsonl"), &["cannot read missing.jsonl"]);
    assert_fails(read("a.gz", "text"), &["a.gz", "does not say what it holds"]);
    assert_fails(read("a.jsonl", b"\xfd7zXZ\0..."), &["a.jsonl", "xz"]);
}

#[test]
fn an_endless_stream_with_nothing_in_it_is_an_error_and_no_hang() {
    let (empty, full) = (folder_with(&[("a.jsonl", "\n{\n")]), shards(2, 5));
    for workers in [0, 2] {
        for nothing in [corpus(&empty), corpus(&empty).shuffle()] {
            let loader = nothing.skip_bad_records().stream().repeat().batch(1).workers(workers);
            assert_fails(try_all(loader), &["no good record in", "a.jsonl"]);
        }
        let stream = corpus(&full).stream().repeat();
        let loader = stream.clone().filter(|_| false).batch(1).workers(workers);
        assert_fails(try_all(loader), &["the filter has let nothing through"]);
        let loader = stream.map(|_| "").tokenize(Tokenizer::bytes()).pack(3).batch(1);
        assert_fails(try_all(loader.workers(workers)), &["no token to pack"]);
    }
}

#[test]
fn a_failure_in_a_stage_waits_for_its_turn_and_names_the_record() {
    let folder = shards(2, 10);
    for workers in [0, 3] {
        let stream = corpus(&folder).stream().map(|document| number(&document.text));
        let failing = stream
            .clone()
            .try_map(|number| if number == 13 { Err("unlucky")? } else { Ok(number) });
        let mut loader = failing.batch(2).workers(workers);
        loader.open(&Position::default()).unwrap();
        assert_eq!(take(&mut loader, 6).concat(), Vec::from_iter(0..12));
        for _ in 0..2 {
            assert_fails(loader.next(), &["cannot map", "part-01.jsonl, line 4", "unlucky"]);
        }
        let panicking = stream.clone().filter(|_| panic!("no way")).batch(2).workers(workers);
        assert_fails(try_all(panicking), &["part-00.jsonl, line 1", "panicked: no way"]);
        let collating = stream.batch(2).collate(|_| -> Result<Vec<usize>, _> { panic!("no way") });
        assert_fails(try_all(collating.workers(workers)), &["cannot collate", "no way"]);
    }
}

#[test]
fn bad_settings_are_refused() {
    let folder = shards(1, 4);
    let stream = || corpus(&folder).stream();
    assert_fails(try_all(stream().batch(0)), &["batch size"]);
    assert_fails(try_all(stream().batch(1).workers(257)), &["at most 256"]);
    assert_fails(try_all(stream().tokenize(Tokenizer::bytes()).pack(0).batch(1)), &["1 token"]);
    assert_fails(try_all(texts(corpus(&folder).shuffle_within(1, 0), 1)), &["1 to 256 shards"]);
    assert_fails(DataStream::<u8>::mix([]), &["at least one"]);
    for bad in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_fails(DataStream::mix([(stream(), 1.0), (stream(), bad)]), &["above 0"]);
        assert_fails(corpus(&folder).split(bad, 0), &["between 0 and 1"]);
    }
    let crowd = at(|at| (at.world_size, at.in_lockstep) = (3, true));
    assert_fails(stream().batch(2).open(&crowd), &["cannot be shared among 3 ranks"]);
}

#[test]
fn a_record_without_a_fixed_order_cannot_be_shuffled() {
    #[derive(Debug, serde::Deserialize, serde::Serialize)]
    struct Tagged<S> {
        tags: S,
    }
    let line = r#"{"tags": [1, 2, 3, 4, 5, 6, 7, 8]}"#;
    let folder = folder_with(&[("a.jsonl", line), ("b.jsonl", line)]);
    let hashed = Corpus::<Tagged<HashSet<u8>>>::open(&folder).unwrap();
    assert_fails(try_all(hashed.shuffle().stream().batch(2)), &["Tagged", "`BTreeSet`"]);
    let sorted = Corpus::<Tagged<BTreeSet<u8>>>::open(&folder).unwrap();
    assert_eq!(try_all(sorted.shuffle().stream().batch(2)).unwrap().len(), 2);
}

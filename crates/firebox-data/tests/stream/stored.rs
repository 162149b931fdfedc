//! Saved runs depend on the order and on the form of the position, so neither may ever change.
//! A copy in the cache may change only with its version.

use std::fs;
use std::io::{Read, Write};

use firebox_core::Record;
use firebox_data::{DataStream, StreamLoader, Tokenizer};
use firebox_engine::Source;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::support::{all, assert_fails, at, corpus, fixture, folder_with, resume, take, write};

fn loader() -> StreamLoader<String, Vec<String>> {
    let streams = [("rows.jsonl", 2.0), ("parts", 3.0)].map(|(name, weight)| {
        let (train, _) = corpus(fixture(name)).shuffle_within(400, 2).split(0.25, 1).unwrap();
        let starts =
            train.stream().map(|document| String::from_iter(document.text.chars().take(2)));
        (starts.tokenize(Tokenizer::bytes().with_end(32)).pack(5), weight)
    });
    let text = |tokens: Vec<u32>| tokens.into_iter().flat_map(char::from_u32).collect();
    DataStream::mix(streams).unwrap().map(move |packed| text(packed.tokens)).batch(3)
}

const BATCHES: [[&str; 3]; 8] = [
    ["b2 c0", "3: 4:", " b3 c"],
    [" 1: 2", "2 b0 ", "b1 a1"],
    [": 8: ", " a2 c", "6: 5:"],
    ["6 a0 ", "c4 c5", " 9: 7"],
    [" a3 a", ": 10 ", "4 a1 "],
    ["b2 a3", "11 4:", " b3 a"],
    [" 3: 2", "2 a0 ", "b1 b0"],
    [": 1: ", " c4 c", "9: 8:"],
];

#[test]
fn the_order_and_the_identity_never_change() {
    assert_eq!(Vec::from_iter(loader().batches().unwrap().take(8).map(Result::unwrap)), BATCHES);
    let part = "(records {text}, without the 0.25 held out by seed 1, shuffled within 400 bytes of 2 \
                shards, mapped, tokenized by bytes and the end 32, packed by 5)";
    assert_eq!(
        loader().identity(),
        format!("0.4 of {part} and 0.6 of {part}, mapped, in batches of 3")
    );
}

#[test]
fn a_position_of_version_1_resumes() {
    let (mut loader, saved) = (loader(), fs::read(fixture("position-1.cbor")).unwrap());
    resume(&mut loader, &saved, at(|at| (at.offset, at.taken) = (3, 3))).unwrap();
    assert_eq!(take(&mut loader, 5), BATCHES[3..]);
}

#[test]
fn a_position_whose_counts_would_overflow_is_refused() {
    let saved = Record::from_bytes(&fs::read(fixture("position-1.cbor")).unwrap()).unwrap();
    let (first, shards) = ("/cursor/mix/0", saved.get::<Value>("shards").unwrap());
    for count in [
        "/counts/0/items".into(),
        format!("{first}/0"),
        format!("{first}/1/pack/input/corpus/window/pass"),
    ] {
        let mut progress: Value = saved.get("progress").unwrap();
        *progress.pointer_mut(&count).unwrap() = u64::MAX.into();
        let damaged = Record::new().with("version", &1).unwrap().with("shards", &shards).unwrap();
        let damaged = damaged.with("progress", &progress).unwrap();
        assert_fails(loader().state().unwrap().load(&damaged), &["a count is too large"]);
    }
}

const COPIED: [&str; 3] = ["first", "across", "last"];

/// Three blocks, which hold [`COPIED`] between blank lines.
fn copy_of_version_1() -> Vec<u8> {
    let (file, mut copy) = (fs::File::open(fixture("copy-1.firebox-unpacked.gz")), Vec::new());
    GzDecoder::new(file.unwrap()).read_to_end(&mut copy).unwrap();
    copy
}

#[test]
fn a_copy_of_version_1_is_found_and_read() {
    let folder = folder_with(&[]);
    let (shard, cache) = (folder.path().join("a.txt"), folder.path().join("cache"));
    // It only begins like gzip, so the records can come from nowhere but the copy.
    write(&shard, [vec![0x1f, 0x8b], vec![0; 256 << 10]].concat());
    write(cache.join("v1-40002-d5b3a061-0-0.firebox-unpacked"), copy_of_version_1());
    assert_eq!(all(corpus(shard).cache(cache, 1 << 30)), COPIED);
}

#[test]
fn a_copy_is_written_in_version_1() {
    let folder = folder_with(&[]);
    let (shard, cache) = (folder.path().join("a.txt.gz"), folder.path().join("cache"));
    let blank = |lines| "\n".repeat(lines);
    let content = format!("first\n{}across\n{}last\n", blank((128 << 10) - 9), blank(128 << 10));
    // Without compression the shard is large enough to get a copy.
    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    packed.write_all(content.as_bytes()).unwrap();
    fs::write(&shard, packed.finish().unwrap()).unwrap();
    assert_eq!(all(corpus(shard).cache(&cache, 1 << 30)), COPIED);
    let copy = fs::read_dir(cache).unwrap().next().unwrap().unwrap().path();
    assert!(fs::read(copy).unwrap() == copy_of_version_1());
}

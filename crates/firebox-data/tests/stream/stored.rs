//! Saved runs depend on the order and on the form of the position, so neither may ever change.

use std::fs;

use firebox_data::{DataStream, StreamLoader, Tokenizer};
use firebox_engine::Source;

use crate::support::{at, corpus, fixture, resume, take};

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

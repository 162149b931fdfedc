//! Passes, shuffles and splits.

use std::collections::BTreeSet;

use firebox_data::Corpus;
use firebox_engine::Source;

use crate::support::{all, at, corpus, folder_with, json_lines, number, shards, take, texts};

fn numbers(corpus: Corpus) -> Vec<usize> {
    all(corpus).iter().map(|text| number(text)).collect()
}

fn sorted(mut numbers: Vec<usize>) -> Vec<usize> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn without_a_shuffle_the_records_come_as_they_stand() {
    assert_eq!(numbers(corpus(shards(3, 4000).path())), Vec::from_iter(0..12_000));
}

#[test]
fn each_pass_has_each_record_once_and_in_a_new_order() {
    let folder = shards(7, 30);
    for (bytes, open) in [(1, 1), (500, 3), (4000, 16), (1 << 20, 2)] {
        let stream = corpus(&folder).shuffle_within(bytes, open).stream().repeat();
        let loader = stream.map(|document| number(&document.text)).batch(210).workers(2);
        let passes = Vec::from_iter(loader.batches().unwrap().take(3).map(Result::unwrap));
        assert_eq!(BTreeSet::from_iter(&passes).len(), 3);
        passes.into_iter().for_each(|pass| assert_eq!(sorted(pass), Vec::from_iter(0..210)));
    }
}

#[test]
fn the_seed_and_the_engines_pass_change_the_order() {
    let folder = shards(3, 20);
    let orders = [(0, 0), (1, 0), (0, 1), (1, 1), (0, 0)].map(|(seed, pass)| {
        let mut loader = texts(corpus(&folder).shuffle(), 60);
        loader.open(&at(|at| (at.seed, at.pass) = (seed, pass))).unwrap();
        take(&mut loader, 1)
    });
    assert!(orders[0] == orders[4] && BTreeSet::from(orders).len() == 4);
}

#[test]
fn sorted_shards_are_mixed_well_by_a_window_of_a_tenth_of_them() {
    let order = numbers(corpus(shards(32, 250).path()).shuffle_within(72_000, 16));
    // 64 records drawn evenly from 16 shards miss a quarter of a shard on average.
    for batch in order.chunks(64) {
        assert!(BTreeSet::from_iter(batch.iter().map(|number| number / 250)).len() >= 12);
    }
    let count =
        |are: fn(usize, usize) -> bool| order.windows(2).filter(|p| are(p[0], p[1])).count();
    assert!(count(|one, next| next == one + 1) < 25);
    assert!((3800..4200).contains(&count(|one, next| next > one)));
    // The shards do not come by name: the first half of the pass has low and high ones.
    let low = order[..4000].iter().filter(|&&number| number < 4000).count();
    assert!((1000..=3000).contains(&low), "{low}");
}

#[test]
fn the_last_shard_of_a_pass_is_not_read_alone() {
    let order = numbers(corpus(shards(17, 100).path()).shuffle_within(8000, 16));
    assert!(BTreeSet::from_iter(order[1600..].iter().map(|number| number / 100)).len() >= 6);
}

#[test]
fn a_split_parts_the_records_by_its_seed_and_not_by_the_order() {
    let folder = shards(4, 500);
    let (train, held_out) = corpus(&folder).shuffle().split(0.1, 7).unwrap();
    let (rest, second) = train.clone().split(0.1, 7).unwrap();
    let [train, held_out, rest, second] = [train, held_out, rest, second].map(numbers).map(sorted);
    assert!((160..240).contains(&held_out.len()) && (140..220).contains(&second.len()));
    assert_eq!(sorted([&train[..], &held_out].concat()), Vec::from_iter(0..2000));
    assert_eq!(sorted([rest, second].concat()), train);

    let one_file = folder_with(&[("all.jsonl.gz", &json_lines(0..2000))]);
    assert_eq!(numbers(corpus(&one_file).split(0.1, 7).unwrap().1), held_out);
    assert_ne!(numbers(corpus(&one_file).split(0.1, 8).unwrap().1), held_out);
}

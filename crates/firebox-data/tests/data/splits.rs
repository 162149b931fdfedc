use std::collections::BTreeSet;

use firebox_data::{Loader, Split, Subset};
use firebox_engine::{Position, Source};

use crate::support::pass;

type Parts = (Subset<usize>, Subset<usize>);

fn numbers(items: usize) -> Vec<usize> {
    Vec::from_iter(0..items)
}

/// Of 103 items, 70, 25, 7 and 1.
fn class(item: &usize) -> usize {
    [70, 95, 102].iter().filter(|&first| item >= first).count()
}

/// Of 103 items, eleven groups of 1 to 19.
fn group(item: &usize) -> usize {
    item.isqrt()
}

fn splits(seed: u64) -> [Split<usize>; 3] {
    [
        Split::plain(numbers(103), seed),
        Split::stratified(numbers(103), seed, class).unwrap(),
        Split::grouped(numbers(103), seed, group).unwrap(),
    ]
}

fn all_parts(split: &Split<usize>) -> Vec<Parts> {
    let held = [1e-9, 0.2, 0.5, 0.999].map(|share| split.hold_out(share).unwrap());
    [held.to_vec(), split.folds(2).unwrap(), split.folds(11).unwrap()].concat()
}

#[test]
fn the_two_parts_have_each_item_once_and_neither_is_empty() {
    for (train, held) in (0..10).flat_map(splits).flat_map(|split| all_parts(&split)) {
        let items = |part: &Subset<usize>| pass(Loader::new(part.clone(), 9), Position::default());
        let (train_items, held_items) = (items(&train).concat(), items(&held).concat());
        assert_eq!((&*train_items, &*held_items), (train.indices(), held.indices()));
        assert!(!train_items.is_empty() && !held_items.is_empty());
        let mut all = [train_items, held_items].concat();
        all.sort_unstable();
        assert_eq!(all, numbers(103));
    }
}

#[test]
fn folds_are_even_and_hold_each_item_out_once() {
    for seed in 0..10 {
        for (split, leeway) in splits(seed).iter().zip([1, 1, 8]) {
            let held = Vec::from_iter(split.folds(4).unwrap().into_iter().map(|(_, held)| held));
            let sizes = BTreeSet::from_iter(held.iter().map(|part| part.indices().len()));
            assert!(sizes.last().unwrap() - sizes.first().unwrap() <= leeway, "{sizes:?}");
            let mut all = Vec::from_iter(held.iter().flat_map(Subset::indices).copied());
            all.sort_unstable();
            assert_eq!(all, numbers(103));
        }
    }
}

#[test]
fn the_share_that_is_held_out_is_the_one_asked_for() {
    for seed in 0..10 {
        for (split, leeway) in splits(seed).iter().zip([0, 0, 5]) {
            assert!(split.hold_out(0.3).unwrap().1.indices().len().abs_diff(31) <= leeway);
        }
    }
}

#[test]
fn a_stratified_part_has_its_share_of_each_class_and_leaves_each_to_train_on() {
    for [_, split, _] in (0..10).map(splits) {
        let folds = split.folds(5).unwrap();
        for (_, held) in folds.into_iter().chain([split.hold_out(0.2).unwrap()]) {
            for (wanted, size) in [70.0, 25.0, 7.0, 1.0].into_iter().enumerate() {
                let count = held.indices().iter().filter(|item| class(item) == wanted).count();
                assert!((count as f64 - size / 5.0).abs() <= 1.0);
            }
        }
        let (train, _) = split.hold_out(0.9).unwrap();
        assert_eq!(BTreeSet::from_iter(train.indices().iter().map(class)).len(), 4);
    }
}

#[test]
fn no_group_is_in_both_parts() {
    for (train, held) in (0..10).map(splits).flat_map(|[.., split]| all_parts(&split)) {
        let groups = |part: Subset<usize>| BTreeSet::from_iter(part.indices().iter().map(group));
        assert!(groups(train).is_disjoint(&groups(held)));
    }
}

#[test]
fn a_loader_tells_the_parts_of_two_seeds_apart() {
    let identities = |seed| {
        splits(seed).map(|split| Loader::new(split.folds(3).unwrap().remove(0).0, 4).identity())
    };
    assert_eq!(identities(0), identities(0));
    assert_eq!(BTreeSet::from_iter([identities(0), identities(1)].concat()).len(), 6);
}

/// A checkpoint resumes only while these hold.
#[test]
fn the_parts_never_change() {
    let found = splits(3).map(|split| {
        let (held, fold) = (split.hold_out(0.1).unwrap().1, split.folds(3).unwrap().remove(1).1);
        [held, fold].map(|part| Loader::new(part, 1).describe_items()).join(", ")
    });
    let expected = [
        "10 items (part 6c29f7572977 of 103 items), 34 items (part 8cffdb70d1cb of 103 items)",
        "10 items (part 7a3ada4a9322 of 103 items), 34 items (part 0d853bb35564 of 103 items)",
        "9 items (part ea2012c0a0a0 of 103 items), 34 items (part f2347f96c7ac of 103 items)",
    ];
    assert_eq!(found[..], expected);
}

#[test]
fn an_impossible_split_is_refused() {
    let plain = |items| Split::plain(numbers(items), 0);
    let one_group = Split::grouped(numbers(9), 0, |_| 0).unwrap();
    let all_unique = Split::stratified(numbers(9), 0, |&item| item).unwrap();
    for (error, expected) in [
        (plain(9).hold_out(10.0).err(), "between 0 and 1, such as 0.1, and not 10"),
        (plain(9).hold_out(0.0).err(), "between 0 and 1"),
        (plain(9).hold_out(f64::NAN).err(), "not NaN"),
        (plain(0).hold_out(0.5).err(), "2 parts need 2 items, but the dataset has 0"),
        (plain(9).folds(1).err(), "2 folds or more"),
        (plain(9).folds(usize::MAX).err(), "but the dataset has 9"),
        (one_group.hold_out(0.5).err(), "2 parts need 2 groups, but the dataset has 1"),
        (all_unique.hold_out(0.5).err(), "each class has only one item"),
    ] {
        let message = error.unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

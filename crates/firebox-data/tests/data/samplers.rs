use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use firebox_core::BoxError;
use firebox_data::Loader;
use firebox_engine::{Position, Source};

use crate::support::{Numbers, Watched, at, numbers, pass};

fn batches(loader: &Numbers, number: u64) -> Vec<Vec<usize>> {
    pass(loader.clone(), at(|p| p.pass = number))
}

fn sorted(mut items: Vec<usize>) -> Vec<usize> {
    items.sort_unstable();
    items
}

fn counts(items: impl IntoIterator<Item = usize>, len: usize) -> Vec<usize> {
    let mut counts = vec![0; len];
    items.into_iter().for_each(|item| counts[item] += 1);
    counts
}

/// From 1 to 200, and unrelated to the index.
fn length(item: &usize) -> usize {
    item * 7919 % 200 + 1
}

fn padded(batch: &[usize]) -> usize {
    batch.len() * batch.iter().map(length).max().unwrap()
}

/// Of 1,000 items, 900 are of class 0, 90 of class 1 and 10 of class 2.
fn class(item: &usize) -> usize {
    usize::from(item.is_multiple_of(10)) + usize::from(item.is_multiple_of(100))
}

#[test]
fn a_pass_has_each_item_once() {
    for (items, size) in [(0, 3), (1, 3), (7, 1), (64, 8), (501, 7), (9, usize::MAX)] {
        let plain = numbers(items, size);
        for ordered in [plain.clone(), plain.clone().shuffle(), plain.shuffle_lazily()] {
            let by_length = ordered.clone().by_length(length);
            for loader in [ordered.clone(), by_length, ordered.token_budget(450, length)] {
                for number in 0..3 {
                    let batches = batches(&loader, number);
                    assert_eq!(loader.len(&Position::default()), Some(batches.len() as u64));
                    assert_eq!(sorted(batches.concat()), Vec::from_iter(0..items), "{loader:?}");
                }
            }
        }
    }
}

#[test]
fn every_seed_and_pass_has_batches_of_its_own() {
    let plain = numbers(300, 8);
    for loader in [
        plain.clone().shuffle_lazily(),
        plain.clone().shuffle().by_length(length),
        plain.clone().shuffle().token_budget(800, length),
        plain.clone().weighted(|&item| item as f64),
        plain.balanced(class),
    ] {
        let members = |key| {
            let batches = pass(loader.clone(), at(|p| (p.seed, p.pass) = key));
            BTreeSet::from_iter(batches.into_iter().map(sorted))
        };
        let all = BTreeSet::from([(0, 0), (0, 1), (1, 0), (1, 1)].map(members));
        assert_eq!(all.len(), 4, "{loader:?}");
    }
}

#[test]
fn a_lazy_shuffle_opens_late_in_more_items_than_memory_could_list() {
    let dataset = Watched::new(usize::MAX / 2);
    let mut loader = Loader::new(dataset.clone(), 4).shuffle_lazily();
    loader.open(&at(|p| p.offset = (usize::MAX / 10) as u64)).unwrap();
    assert_eq!(sorted(loader.next().unwrap().unwrap()), dataset.read(4));
}

#[test]
fn shares_follow_the_weights_in_each_pass_and_closely_over_many() {
    let weight = |item: &usize| [0.0, 0.1, 1.0, 2.9][item % 4];
    let loader = numbers(200, 16).weighted(weight);
    let passes = Vec::from_iter((0..100).map(|number| batches(&loader, number).concat()));
    for drawn in &passes {
        assert_eq!(drawn.len(), 200);
        for (item, count) in counts(drawn.clone(), 200).into_iter().enumerate() {
            assert!((count as f64 - weight(&item)).abs() < 2.0);
        }
    }
    let shares = counts(passes.concat().iter().map(|item| item % 4), 4);
    assert_eq!(shares[0], 0);
    for (share, expected) in shares.into_iter().zip([0, 500, 5000, 14500]) {
        assert!(share.abs_diff(expected) < 80, "{share} for {expected}");
    }
}

#[test]
fn equal_weights_of_any_size_give_each_item_once() {
    for weight in [f64::MIN_POSITIVE, 1.0, f64::MAX] {
        let loader = numbers(100, 8).weighted(|_| weight);
        assert_eq!(sorted(batches(&loader, 0).concat()), Vec::from_iter(0..100));
    }
}

#[test]
fn a_list_of_weights_reads_no_item_and_draws_alike() {
    let dataset = Watched::new(30);
    let listed = Loader::new(dataset.clone(), 4).with_weights((0..30).map(f64::from));
    assert_eq!(dataset.read(0), [0; 0]);
    assert_eq!(batches(&listed, 1), batches(&numbers(30, 4).weighted(|&x| x as f64), 1));
}

#[test]
fn balanced_batches_have_each_class_alike_and_go_through_all_its_items() {
    let loader = numbers(1000, 30).balanced(class);
    for batch in &batches(&loader, 0)[..33] {
        assert_eq!(counts(batch.iter().map(class), 3), [10; 3]);
    }
    let drawn = (0..3).flat_map(|number| batches(&loader, number).concat());
    for (item, count) in counts(drawn, 1000).into_iter().enumerate() {
        assert!([1..=2, 11..=12, 100..=100][class(&item)].contains(&count), "{item}: {count}");
    }
}

#[test]
fn grouping_by_length_saves_padding_and_keeps_the_balance() {
    let padding = |loader: &Numbers| -> usize {
        let waste = |batch: &Vec<usize>| padded(batch) - batch.iter().map(length).sum::<usize>();
        batches(loader, 0).iter().map(waste).sum()
    };
    for loader in [numbers(1000, 10).shuffle(), numbers(1000, 10).balanced(class)] {
        let grouped = loader.clone().by_length(length);
        assert!(padding(&grouped) * 10 < padding(&loader));
        assert_eq!(sorted(batches(&grouped, 0).concat()), sorted(batches(&loader, 0).concat()));
        let longest = Vec::from_iter(batches(&grouped, 0).iter().map(|batch| padded(batch)));
        assert!(!longest[..10].is_sorted(), "the batches of a window come in a random order");
    }
}

#[test]
fn dropping_the_last_batch_does_not_single_out_long_items() {
    let loader = numbers(19, 10).shuffle().drop_last();
    let grouped = loader.clone().by_length(|&item| item);
    assert_eq!(sorted(batches(&grouped, 0).concat()), sorted(batches(&loader, 0).concat()));
}

#[test]
fn batches_fill_their_budget_and_keep_to_the_batch_size() {
    for loader in [numbers(1000, 40).shuffle(), numbers(1000, 40).balanced(class)] {
        let batches = batches(&loader.token_budget(1000, length).by_length(length), 0);
        assert!(batches.iter().all(|batch| padded(batch) <= 1000 && batch.len() <= 40));
        let slack = batches.iter().filter(|batch| batch.len() < 40 && padded(batch) < 750);
        assert!(slack.count() <= 1);
    }
    assert_eq!(batches(&numbers(5, 3).token_budget(0, |_| 0), 0), [vec![2, 3, 4], vec![0, 1]]);
}

#[test]
fn evaluating_ranks_skip_the_batches_of_a_budget_that_are_too_small_for_them() {
    let loader = numbers(90, 50).token_budget(300, length);
    let shares = (0..3).map(|rank| {
        let position = at(|p| (p.rank, p.world_size) = (rank, 3));
        let share = pass(loader.clone(), position);
        assert_eq!(loader.len(&position), Some(share.len() as u64));
        share.concat()
    });
    assert_eq!(sorted(shares.flatten().collect()), Vec::from_iter(0..90));
}

#[test]
fn a_sampler_of_ones_own_learns_the_seed_the_pass_and_the_place() {
    let loader = numbers(1000, 2)
        .sampled("digits", 3, |draw| (100 * draw.seed + 10 * draw.pass) as usize + draw.place);
    assert_eq!(pass(loader, at(|p| (p.seed, p.pass) = (4, 2))), [vec![420, 421], vec![422]]);
}

#[test]
fn an_item_that_is_drawn_again_is_augmented_anew() {
    let loader =
        numbers(1, 4).sampled("again", 8, |_| 0).augment(|_, random| random.below(1 << 30));
    assert_eq!(BTreeSet::from_iter(batches(&loader, 0).concat()).len(), 8);
}

#[test]
fn a_bad_sampler_is_refused_with_its_cause() {
    let (plain, calls) = (|| numbers(10, 2), AtomicUsize::new(0));
    for (loader, expected) in [
        (plain().weighted(|&x| 3.0 - x as f64), "item 4 has the weight -1"),
        (plain().weighted(|_| f64::NAN), "item 0 has the weight NaN"),
        (plain().weighted(|_| f64::INFINITY), "item 0 has the weight inf"),
        (plain().weighted(|_| 0.0), "no item has a weight above 0"),
        (plain().with_weights([1.0; 9]), "9 weights for 10 items"),
        (plain().with_weights(std::iter::repeat(1.0)), "more weights than the 10 items"),
        (plain().balanced(class).weighted(|_| 1.0), "only one of"),
        (plain().balanced(|&x| assert!(x != 3, "no class")), "item 3: panicked: no class"),
        (plain().token_budget(8, |&x| x), "item 9 has 9 tokens"),
        (plain().token_budget(9, |&x| x).drop_last(), "`drop_last` does not go with a budget"),
        (plain().sampled("far", 20, |draw| draw.place), "draw 10 of pass 0: it gave the index 10"),
        (
            plain().sampled("impure", 3, move |_| calls.fetch_add(1, Ordering::Relaxed)),
            "the sampler impure gives other items when it is asked again",
        ),
    ] {
        let message = loader.batches().err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn whatever_changes_the_batches_changes_the_identity() {
    let plain = || numbers(10, 2);
    let loaders = [
        plain().shuffle(),
        plain().shuffle_lazily(),
        plain().weighted(|_| 1.0),
        plain().weighted(|&x| x as f64),
        plain().balanced(|x| x % 2),
        plain().balanced(|&x| x < 5),
        plain().by_length(length),
        plain().by_length(|&x| x),
        plain().token_budget(10, |&x| x),
        plain().token_budget(11, |&x| x),
        plain().sampled("own", 5, |draw| draw.place),
        plain().sampled("own", 5, |draw| draw.place + 1),
    ];
    assert_eq!(BTreeSet::from_iter(loaders.iter().map(Source::identity)).len(), loaders.len());
}

/// A checkpoint resumes exactly only while these hold.
#[test]
fn orders_and_identities_never_change() {
    let plain = || numbers(12, 3);
    let found = [
        plain().shuffle(),
        plain().shuffle_lazily(),
        plain().weighted(|&x| x as f64),
        plain().balanced(|&x| x < 3).by_length(length),
        plain().shuffle().token_budget(300, length),
        plain().sampled("own", 4, |draw| draw.random().below(12)),
    ]
    .map(|loader| {
        let identity = loader.identity();
        format!("{identity}: {:?}", pass(loader, at(|p| (p.seed, p.pass) = (5, 1))).concat())
    });
    let expected = [
        "12 items in batches of 3, shuffled: [1, 5, 7, 8, 4, 2, 0, 11, 10, 3, 6, 9]",
        "12 items in batches of 3, shuffled lazily: [8, 1, 6, 7, 4, 9, 11, 5, 2, 10, 0, 3]",
        "12 items in batches of 3, weighted (3cdb84857b94): \
         [11, 8, 10, 6, 5, 9, 10, 8, 7, 1, 11, 5]",
        "12 items in batches of 3, balanced over 2 classes (e658fbf2515e), grouped by length \
         (ae376d01f42a): [7, 2, 2, 1, 1, 8, 0, 0, 7, 9, 4, 11]",
        "12 items in batches of 3, shuffled, within 300 tokens (ae376d01f42a): \
         [0, 8, 9, 11, 3, 10, 7, 2, 4, 5, 6, 1]",
        "12 items in batches of 3, 4 drawn by own (2e913e74290d): [1, 1, 1, 4]",
    ];
    assert_eq!(found[..], expected);
}

/// Notes what it is asked for, and gives what its function says.
struct Bulk(Arc<Mutex<Vec<Vec<usize>>>>, fn(&[usize]) -> Result<Vec<usize>, BoxError>);

impl firebox_data::Dataset for Bulk {
    type Item = usize;

    fn len(&self) -> usize {
        5
    }

    fn get(&self, index: usize) -> Result<usize, BoxError> {
        Ok((self.1)(&[index])?[0])
    }

    fn get_many(&self, indices: &[usize]) -> Result<Vec<usize>, BoxError> {
        self.0.lock().unwrap().push(indices.to_vec());
        (self.1)(indices)
    }
}

#[test]
fn a_batch_is_asked_for_at_once() {
    let asked = Arc::default();
    let loader = Loader::new(Arc::new(Bulk(Arc::clone(&asked), |all| Ok(all.to_vec()))), 2);
    assert_eq!(batches(&loader.shuffle(), 0), *asked.lock().unwrap());
}

#[test]
fn a_batch_that_fails_as_a_whole_names_the_item_if_one_is_to_blame() {
    let error = |get| {
        let mut batches = Loader::new(Bulk(Arc::default(), get), 3).batches().unwrap();
        batches.next().unwrap().unwrap_err().to_string()
    };
    let torn = error(|all| if all.contains(&1) { Err("torn".into()) } else { Ok(all.to_vec()) });
    assert_eq!(torn, "cannot load item 1: torn");
    let busy = error(|all| if all.len() > 1 { Err("busy".into()) } else { Ok(all.to_vec()) });
    assert_eq!(busy, "cannot load the items [0, 1, 2]: busy");
    assert_eq!(error(|_| Ok(vec![0])), "the dataset gave 1 items when it was asked for 3");
}

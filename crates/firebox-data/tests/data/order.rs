use std::collections::BTreeSet;

use firebox_data::Loader;
use firebox_engine::{Position, Source};

use crate::support::{Watched, at, numbers, pass};

#[test]
fn batches_come_in_the_datasets_order_with_a_short_last_one() {
    assert_eq!(pass(numbers(5, 2), Position::default()), [vec![0, 1], vec![2, 3], vec![4]]);
    assert_eq!(pass(numbers(2, usize::MAX), Position::default()), [[0, 1]]);
}

#[test]
fn drop_last_leaves_out_only_a_short_batch() {
    for items in [4, 5] {
        let loader = numbers(items, 2).drop_last();
        assert_eq!(loader.len(&Position::default()), Some(2));
        assert_eq!(pass(loader, Position::default()), [[0, 1], [2, 3]]);
    }
}

#[test]
fn a_shuffle_is_a_permutation_that_depends_on_the_seed_and_the_pass() {
    let order = |key| pass(numbers(50, 8).shuffle(), at(|p| (p.seed, p.pass) = key)).concat();
    let orders = [(0, 0), (0, 1), (1, 0), (1, 1)].map(order);
    assert_eq!(order((0, 1)), orders[1]);
    assert_eq!(BTreeSet::from_iter(&orders).len(), 4);
    for mut order in orders {
        order.sort_unstable();
        assert_eq!(order, Vec::from_iter(0..50));
    }
}

#[test]
fn a_shuffle_does_not_depend_on_the_batch_size() {
    let order = |size| pass(numbers(20, size).shuffle(), Position::default()).concat();
    assert_eq!(order(3), order(7));
}

#[test]
fn seeking_gives_the_rest_of_the_pass_and_loads_nothing_else() {
    let whole = pass(numbers(23, 4).shuffle(), at(|p| p.pass = 2));
    for (offset, workers) in (0..=whole.len()).flat_map(|offset| [(offset, 0), (offset, 3)]) {
        let dataset = Watched::new(23);
        let loader = Loader::new(dataset.clone(), 4).shuffle().workers(workers);
        let rest = pass(loader, at(|p| (p.pass, p.offset) = (2, offset as u64)));
        assert_eq!(rest, whole[offset..]);
        let mut items = rest.concat();
        items.sort_unstable();
        assert_eq!(dataset.read(0), items);
    }
}

#[test]
fn each_item_pass_and_augmentation_has_its_own_random_numbers() {
    let draw = |mut drawn: Vec<u64>, stream: &mut firebox_engine::Stream| {
        drawn.push(stream.bits());
        drawn
    };
    let draws = |batch_size, number| {
        let loader = Loader::new(vec![Vec::new(); 6], batch_size).augment(draw).augment(draw);
        pass(loader, at(|p| p.pass = number)).concat().concat()
    };
    assert_eq!(draws(2, 0), draws(5, 0));
    assert_eq!(BTreeSet::from_iter([draws(2, 0), draws(2, 1)].concat()).len(), 24);
}

#[test]
fn the_identity_names_what_decides_the_order_and_nothing_else() {
    let loader = numbers(10, 4).shuffle().drop_last().labelled("digits").workers(2).prefetch(9);
    assert_eq!(loader.identity(), "10 items (digits) in batches of 4, shuffled, full batches only");
}

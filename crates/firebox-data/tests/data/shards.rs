use firebox_engine::{Position, Source};

use crate::support::{Numbers, at, numbers, pass};

/// One rank's batches, each with the number of its samples that count.
fn shard(mut loader: Numbers, position: Position) -> Vec<(Vec<usize>, usize)> {
    loader.open(&position).unwrap();
    let next = || Some((loader.next().unwrap()?, loader.batch_size().unwrap()));
    let batches = Vec::from_iter(std::iter::from_fn(next));
    assert_eq!(loader.len(&position), Some(batches.len() as u64));
    batches
}

/// Calls `check` with the batches of a lone process and those of each rank, for many sizes.
fn for_each_split(
    in_lockstep: bool,
    check: impl Fn(Vec<Vec<usize>>, Vec<Vec<(Vec<usize>, usize)>>),
) {
    for (items, batch_size) in (0..14).flat_map(|items| (1..7).map(move |size| (items, size))) {
        let shuffled = numbers(items, batch_size).shuffle();
        for loader in [shuffled.clone(), shuffled.drop_last()] {
            for ranks in (1..5).filter(|&ranks| ranks <= batch_size || !in_lockstep) {
                let of = |rank| {
                    at(|p| (p.rank, p.world_size, p.in_lockstep) = (rank, ranks, in_lockstep))
                };
                let shards = (0..ranks).map(|rank| shard(loader.clone(), of(rank))).collect();
                check(pass(loader.clone(), Position::default()), shards);
            }
        }
    }
}

#[test]
fn training_ranks_take_even_slices_of_the_batches_of_a_lone_process() {
    for_each_split(true, |lone, shards| {
        assert!(shards.iter().all(|shard| shard.len() == lone.len()));
        for (index, whole) in lone.iter().enumerate() {
            let slices = || shards.iter().map(|shard| &shard[index]);
            let counted = slices().flat_map(|(items, count)| &items[..*count]);
            assert_eq!(Vec::from_iter(counted.copied()), *whole);
            for (items, count) in slices() {
                assert_eq!(items.len(), (*count).max(1), "a filler has one item");
                assert!(*count <= whole.len().div_ceil(shards.len()));
            }
        }
    });
}

#[test]
fn evaluating_ranks_see_each_item_once_and_no_filler() {
    for_each_split(false, |lone, shards| {
        let (mut seen, mut expected) = (Vec::new(), lone.concat());
        for (items, count) in shards.concat() {
            assert!(count > 0 && count == items.len());
            seen.extend(items);
        }
        seen.sort_unstable();
        expected.sort_unstable();
        assert_eq!(seen, expected);
    });
}

#[test]
fn an_item_is_augmented_alike_on_any_rank() {
    let loader = numbers(8, 4).augment(|_, stream| stream.below(1 << 30));
    let second_of_two = pass(loader.clone(), at(|p| (p.rank, p.world_size) = (1, 2)));
    let lone = pass(loader, Position::default());
    assert_eq!(second_of_two, [&lone[0][2..], &lone[1][2..]]);
}

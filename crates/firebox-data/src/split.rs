//! Splitting a dataset by a seed. Saved runs depend on every formula in this file.

use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use firebox_core::{Result, ensure};
use firebox_engine::Stream;

use crate::classes::classes;
use crate::dataset::{Dataset, Shared, scan};
use crate::subset::Subset;

/// Splits a dataset into items to train on and items to hold out.
///
/// The parts follow from the seed, and are the same on every rank and in every release.
///
/// ```
/// use firebox_data::{Dataset, Split};
///
/// let split = Split::stratified(Vec::from_iter(0..100), 7, |&x| x < 10)?;
/// let (train, held_out) = split.hold_out(0.2)?;
/// assert_eq!((train.len(), held_out.len()), (80, 20));
/// assert_eq!(held_out.indices().iter().filter(|&&x| x < 10).count(), 2);
/// assert_eq!(split.folds(5)?.len(), 5);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Split<I> {
    dataset: Shared<I>,
    /// The indices of each class or group. Both levels are shuffled.
    sets: Vec<Vec<usize>>,
    keeps_sets_whole: bool,
}

impl<I: 'static> Split<I> {
    /// Any item may go into any part.
    pub fn plain(dataset: impl Dataset<Item = I>, seed: u64) -> Self {
        let all = Vec::from_iter(0..dataset.len());
        Self::new(Arc::new(dataset), vec![all], seed)
    }

    /// Each part has the same share of every `class`, to within one item.
    ///
    /// # Errors
    ///
    /// It reads every item, and fails if one cannot be read.
    pub fn stratified<K: Hash + Eq>(
        dataset: impl Dataset<Item = I>,
        seed: u64,
        class: impl Fn(&I) -> K,
    ) -> Result<Self> {
        let dataset: Shared<I> = Arc::new(dataset);
        let sets = classes(scan(&dataset, class)?);
        Ok(Self::new(dataset, sets, seed))
    }

    /// The items of a `group`, such as one patient's, stay together.
    ///
    /// # Errors
    ///
    /// It reads every item, and fails if one cannot be read.
    pub fn grouped<K: Hash + Eq>(
        dataset: impl Dataset<Item = I>,
        seed: u64,
        group: impl Fn(&I) -> K,
    ) -> Result<Self> {
        Ok(Self { keeps_sets_whole: true, ..Self::stratified(dataset, seed, group)? })
    }

    fn new(dataset: Shared<I>, mut sets: Vec<Vec<usize>>, seed: u64) -> Self {
        let mut random = Stream::new(seed, "split", [0; 3]);
        random.shuffle(&mut sets);
        sets.iter_mut().for_each(|set| random.shuffle(set));
        Self { dataset, sets, keeps_sets_whole: false }
    }

    /// The items to train on, and a `share` of all that is held out. Neither part is empty, and no
    /// class is held out whole.
    ///
    /// # Errors
    ///
    /// Fails unless `share` is between 0 and 1, or if there are too few items or groups to split.
    pub fn hold_out(&self, share: f64) -> Result<(Subset<I>, Subset<I>)> {
        ensure!(
            share > 0.0 && share < 1.0,
            "the share to hold out is between 0 and 1, such as 0.1, and not {share}"
        );
        self.check_count(2)?;
        let items = self.items();
        let wanted = ((items as f64 * share).round() as usize).clamp(1, items - 1);
        let held = match self.keeps_sets_whole {
            true => self.whole_groups(wanted),
            false => self.of_each_class(wanted),
        };
        ensure!(!held.is_empty(), "nothing can be held out, since each class has only one item");
        Ok(self.parts(&held))
    }

    /// For each of `count` folds, the items to train on and those held out. Each item is held out
    /// in exactly one fold.
    ///
    /// # Errors
    ///
    /// Fails for fewer than 2 folds, or for more than there are items or groups.
    pub fn folds(&self, count: usize) -> Result<Vec<(Subset<I>, Subset<I>)>> {
        ensure!(count >= 2, "there must be 2 folds or more, not {count}");
        self.check_count(count)?;
        let mut folds = vec![Vec::new(); count];
        if self.keeps_sets_whole {
            // Large groups first evens the folds out. Among those of like size, the seed decides.
            let mut groups = Vec::from_iter(&self.sets);
            groups.sort_by_key(|group| Reverse(group.len().ilog2()));
            for group in groups {
                let smallest = (0..count).min_by_key(|&fold| folds[fold].len()).unwrap_or(0);
                folds[smallest].extend(group);
            }
        } else {
            for (place, &index) in self.sets.iter().flatten().enumerate() {
                folds[place % count].push(index);
            }
        }
        Ok(folds.iter().map(|held| self.parts(held)).collect())
    }

    fn items(&self) -> usize {
        self.sets.iter().map(Vec::len).sum()
    }

    fn check_count(&self, parts: usize) -> Result<()> {
        let (count, what) = match self.keeps_sets_whole {
            true => (self.sets.len(), "groups"),
            false => (self.items(), "items"),
        };
        ensure!(count >= parts, "{parts} parts need {parts} {what}, but the dataset has {count}");
        Ok(())
    }

    /// Each class gives its share rounded down, and those that lost most by that give one more.
    fn of_each_class(&self, wanted: usize) -> Vec<usize> {
        let items = self.items() as u128;
        let (mut held, mut spare) = (Vec::new(), Vec::new());
        for class in &self.sets {
            let exact = class.len() as u128 * wanted as u128;
            let (given, kept) = class.split_at((exact / items) as usize);
            held.extend(given);
            if let [next, _, ..] = kept {
                spare.push((exact % items, *next));
            }
        }
        spare.retain(|&(lost, _)| lost > 0);
        spare.sort_by_key(|&(lost, _)| Reverse(lost));
        spare.truncate(wanted - held.len());
        held.extend(spare.iter().map(|&(_, index)| index));
        held
    }

    /// Takes each group that still fits, and then the smallest of the rest if that comes closer.
    fn whole_groups(&self, wanted: usize) -> Vec<usize> {
        let (mut held, mut rest) = (Vec::new(), Vec::new());
        for group in &self.sets {
            if held.len() + group.len() <= wanted { held.extend(group) } else { rest.push(group) }
        }
        if let Some(&smallest) = rest.iter().min_by_key(|group| group.len())
            && rest.len() > 1
            && (held.is_empty() || smallest.len() < 2 * (wanted - held.len()))
        {
            held.extend(smallest);
        }
        held
    }

    fn parts(&self, held: &[usize]) -> (Subset<I>, Subset<I>) {
        let mut is_held = vec![false; self.items()];
        held.iter().for_each(|&index| is_held[index] = true);
        let (held, train) = (0..is_held.len()).partition(|&index| is_held[index]);
        (Subset::new(self.dataset.clone(), train), Subset::new(self.dataset.clone(), held))
    }
}

impl<I> fmt::Debug for Split<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Split").field("sets", &self.sets.len()).finish_non_exhaustive()
    }
}

//! The loader's methods that look at its items to decide how often they come, and with which others.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use firebox_core::{Result, bail, ensure};

use super::Loader;
use crate::classes::classes;
use crate::dataset::{for_item, load, scan};
use crate::lengths::Lengths;
use crate::sampler::{Draw, Sampler};

/// How many items are read twice to see whether the dataset repeats.
const TRIED_ITEMS: usize = 16;

/// A function of an item is called at once for every item, as the dataset gives it: before any
/// [`augment`](Self::augment). What goes wrong is reported when the loader is opened.
impl<I: 'static, T: 'static> Loader<I, T> {
    /// Draws each item in proportion to its `weight`, in a random order. A pass has as many draws
    /// as the dataset has items.
    ///
    /// ```
    /// let loader = firebox_data::Loader::new(vec![0, 0, 1, 3], 4).weighted(|&x| f64::from(x));
    /// let mut batch = loader.batches()?.next().unwrap()?;
    /// batch.sort();
    /// assert_eq!(batch, [1, 3, 3, 3]);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    #[must_use]
    pub fn weighted(self, weight: impl Fn(&I) -> f64) -> Self {
        self.with_sampler(|loader| Sampler::weighted(loader.keys(weight)?))
    }

    /// Like [`weighted`](Self::weighted), with the weight of each item in the dataset's order. It
    /// reads no item, so it suits those that are slow to load.
    #[must_use]
    pub fn with_weights(self, weights: impl IntoIterator<Item = f64>) -> Self {
        self.with_sampler(|loader| {
            let items = loader.settings.batching.order.items;
            let weights = Vec::from_iter(weights.into_iter().take(items.saturating_add(1)));
            ensure!(weights.len() <= items, "there are more weights than the {items} items");
            ensure!(
                weights.len() == items,
                "there are {} weights for {items} items",
                weights.len()
            );
            Sampler::weighted(weights)
        })
    }

    /// Draws every `class` equally often, in a random order. A class gives all its items before one
    /// comes again. A pass has as many draws as the dataset has items.
    ///
    /// ```
    /// let loader = firebox_data::Loader::new(vec![1, 2, 4, 6], 4).balanced(|x| x % 2);
    /// let batch = loader.batches()?.next().unwrap()?;
    /// assert_eq!(batch.iter().filter(|&&x| x == 1).count(), 2);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    #[must_use]
    pub fn balanced<K: Hash + Eq>(self, class: impl Fn(&I) -> K) -> Self {
        self.with_sampler(|loader| Ok(Sampler::balanced(classes(loader.keys(class)?))))
    }

    /// Lets `index` say which item each of the `draws` of a pass is. It must depend on nothing but
    /// its argument. A checkpoint holds `name` and some of the first pass's draws, and is refused
    /// for others.
    ///
    /// ```
    /// let loader = firebox_data::Loader::new(vec!['a', 'b', 'c'], 4);
    /// let backwards = loader.sampled("backwards", 3, |draw| 2 - draw.place);
    /// assert_eq!(backwards.batches()?.next().unwrap()?, ['c', 'b', 'a']);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    #[must_use]
    pub fn sampled(
        self,
        name: &str,
        draws: usize,
        index: impl Fn(Draw) -> usize + Send + Sync + 'static,
    ) -> Self {
        let items = self.settings.batching.order.items;
        self.with_sampler(|_| Sampler::own(name, items, draws, Box::new(index)))
    }

    /// Puts items of like `length` into a batch, so that it needs little padding. A pass has the
    /// same items as without it, and none moves by more than 50 batches.
    #[must_use]
    pub fn by_length(self, length: impl Fn(&I) -> usize) -> Self {
        self.try_to(|loader| {
            // A budget groups by length already.
            if !loader.settings.batching.has_budget() {
                loader.settings.batching.lengths =
                    Some(Arc::new(Lengths::new(loader.keys(length)?)));
            }
            Ok(())
        })
    }

    /// Fills each batch with items of like `length`, as many as fit into `tokens` when all are
    /// padded to the longest. The batch size becomes the most items that a batch may have. Both
    /// limits are for all ranks together.
    ///
    /// ```
    /// let words = vec!["a", "firebox", "of", "steel", "is"];
    /// let loader = firebox_data::Loader::new(words, usize::MAX).token_budget(8, |word| word.len());
    /// let batches = loader.batches()?.collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(batches, [vec!["firebox"], vec!["steel"], vec!["a", "of", "is"]]);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    #[must_use]
    pub fn token_budget(self, tokens: usize, length: impl Fn(&I) -> usize) -> Self {
        self.try_to(|loader| {
            let lengths = Lengths::within_budget(loader.keys(length)?, tokens)?;
            loader.settings.batching.lengths = Some(Arc::new(lengths));
            Ok(())
        })
    }

    /// Reads a few items twice, and has the loader warn if they differ. That finds any dataset which
    /// does not [repeat](crate::Dataset::repeats), also one that does not say so.
    #[must_use]
    pub fn check_repeats(self) -> Self
    where
        I: PartialEq,
    {
        self.try_to(|loader| {
            let (dataset, tried) = (&loader.stages.dataset, loader.tried_indices());
            let repeats = load(dataset, &tried)? == load(dataset, &tried)?;
            loader.note_whether(repeats);
            Ok(())
        })
    }

    fn with_sampler(self, make: impl FnOnce(&mut Self) -> Result<Sampler>) -> Self {
        self.try_to(|loader| {
            if loader.settings.batching.order.sampler.is_some() {
                bail!(
                    "a loader takes only one of `weighted`, `with_weights`, `balanced` and \
                     `sampled`; say it all in the weights"
                );
            }
            loader.settings.batching.order.sampler = Some(Arc::new(make(loader)?));
            Ok(())
        })
    }

    /// Keeps the first error for `open` to report, so that the builder's methods need not fail.
    fn try_to(mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Self {
        if self.settings.refusal.is_none() {
            self.settings.refusal = change(&mut self).err().map(|error| error.to_string());
        }
        self
    }

    /// The `key` of each item. Items cannot be compared but keys can, so this is a chance to notice
    /// a dataset that does not repeat.
    fn keys<K: PartialEq>(&mut self, key: impl Fn(&I) -> K) -> Result<Vec<K>> {
        let (keys, tried) = (scan(&self.stages.dataset, &key)?, self.tried_indices());
        let items = self.settings.batching.order.items;
        ensure!(keys.len() == items, "the dataset had {items} items, and now has {}", keys.len());
        for (item, &index) in load(&self.stages.dataset, &tried)?.iter().zip(&tried) {
            self.note_whether(for_item(index, || Ok(key(item) == keys[index]))?);
        }
        Ok(keys)
    }

    fn tried_indices(&self) -> Vec<usize> {
        let items = self.settings.batching.order.items;
        (0..items).step_by(items.div_ceil(TRIED_ITEMS).max(1)).collect()
    }

    fn note_whether(&mut self, repeats: bool) {
        if !repeats {
            self.settings.owes_warning = Arc::new(AtomicBool::new(true));
        }
    }
}

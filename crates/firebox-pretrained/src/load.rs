//! Finding each tensor of a model in the file, and loading them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use firebox_core::internal::chunks::chunks;
use firebox_core::internal::late::fetch;
use firebox_core::internal::near::did_you_mean;
use firebox_core::internal::part::{Part, is_factor};
use firebox_core::internal::pattern::Pattern;
use firebox_core::internal::text::printable;
use firebox_core::{
    Backend, Context, HostTensor, Result, Tensor, Tensors, Weights, bail, ensure, notice, warning,
};
use firebox_dist::World;

use crate::Pretrained;
use crate::names::Counterpart;
use crate::prefix::Prefix;
use crate::tensor::{converted, transposed};

/// PyTorch saves these, but they are no weights.
const BOOKKEEPING: [&str; 2] = ["num_batches_tracked", "position_ids"];
const MOST_LISTED: usize = 8;

/// A tensor of a model, and where the file has it.
pub(crate) struct Place {
    pub(crate) part: Part,
    pub(crate) theirs: Counterpart,
    /// Its name in the file, unless that lacks it or it is fresh.
    pub(crate) found: Option<String>,
    /// The name in the file of the tensor that a fresh one replaces.
    pub(crate) replaced: Option<String>,
}

impl Pretrained {
    /// Loads the weights into `model` a few at a time, in the types that the model has. Returns the
    /// file's names that it did not use, and tells of them.
    ///
    /// # Errors
    ///
    /// If the file lacks a tensor that is not fresh or optional, or has it in another shape, or if a
    /// pattern matches nothing. Then the model has not changed.
    pub fn load_into(&self, model: &mut impl Weights) -> Result<Vec<String>> {
        self.load(model).context(|| format!("cannot load {}", self.path.display()))
    }

    fn load(&self, model: &mut impl Weights) -> Result<Vec<String>> {
        let (places, speaks) = (self.places(model)?, World::current()?.rank() == 0);
        let idle = self.names.idle_rules(places.values().map(|place| &place.part));
        if speaks && !idle.is_empty() {
            warning!("no path in the model begins with {}, of the map of names", listed(&idle));
        }
        let tensors = self.tensors_for(&places, &model.weights()?)?;
        for chunk in chunks(tensors) {
            let uploaded = model.backend().upload_named(&chunk)?;
            let at_each_place = places.iter().filter_map(|(path, place)| {
                Some((path.clone(), uploaded.get(&place.part.first_place)?.clone()))
            });
            model.replace_weights(at_each_place.collect())?;
        }
        let used = BTreeSet::from_iter(places.values().filter_map(|place| place.found.as_ref()));
        let unused = Vec::from_iter(self.tensors.keys().filter(|name| !used.contains(name)));
        // Whoever declares a tensor fresh knows that it is not used.
        let is_news = |name: &&String| {
            !BOOKKEEPING.iter().any(|end| name.ends_with(end))
                && !places.values().any(|place| place.theirs.name == **name)
        };
        let news = Vec::from_iter(unused.iter().copied().filter(is_news));
        if speaks && !news.is_empty() {
            notice!("the model does not use {} of {}", listed(&news), self.path.display());
        }
        self.was_loaded.store(true, Ordering::Relaxed);
        Ok(unused.into_iter().cloned().collect())
    }

    /// By path, all tensors of `model` but the factors of its adapters.
    pub(crate) fn places(&self, model: &impl Weights) -> Result<BTreeMap<String, Place>> {
        let mut parts = model.parts()?;
        self.names.check()?;
        for pattern in self.fresh.iter().chain(&self.optional).chain(&self.names.untransposed) {
            pattern.check(parts.keys(), "tensor of the model")?;
        }
        parts.retain(|path, _| !is_factor(path));
        let counterparts =
            Vec::from_iter(parts.iter().map(|(path, part)| self.names.counterpart(path, part)));
        let wanted = Vec::from_iter(counterparts.iter().map(|theirs| &*theirs.name));
        let prefix = Prefix::find(&wanted, &self.tensors);
        let place = |((path, part), theirs): ((String, Part), &Counterpart)| {
            let names = [&theirs.name].into_iter().chain(&theirs.old_name);
            let mut names =
                names.flat_map(|name| [prefix.apply(name), Some(name.clone())]).flatten();
            let found = names.find(|name| self.tensors.contains_key(name));
            let is_fresh = any_matches(&self.fresh, &path);
            let (found, replaced) = if is_fresh { (None, found) } else { (found, None) };
            (path, Place { part, theirs: theirs.clone(), found, replaced })
        };
        Ok(parts.into_iter().zip(&counterparts).map(place).collect())
    }

    /// By the first path of each parameter, its new value.
    fn tensors_for(
        &self,
        places: &BTreeMap<String, Place>,
        weights: &Tensors<impl Tensor>,
    ) -> Result<Tensors<HostTensor>> {
        let mut tensors = Tensors::<HostTensor>::new();
        for (path, place) in places {
            let Some(weight) = weights.get(path) else {
                bail!("`{path}` is quantized; load it first")
            };
            let Some(tensor) = self.tensor_for(path, place, weight)? else { continue };
            let first = &place.part.first_place;
            if let Some(other) = tensors.insert(first.clone(), tensor.clone()) {
                ensure!(
                    fetch(&other)? == fetch(&tensor)?,
                    "the model ties `{path}` to another weight, but in the file the two differ"
                );
            }
        }
        let is_missing = |(path, place): &(&String, &Place)| {
            !tensors.contains_key(&place.part.first_place)
                && !any_matches(&self.fresh, path)
                && !any_matches(&self.optional, path)
        };
        let missing = Vec::from_iter(places.iter().filter(is_missing));
        let Some(&(path, Place { theirs, .. })) = missing.first() else { return Ok(tensors) };
        let used = BTreeSet::from_iter(places.values().filter_map(|place| place.found.as_ref()));
        bail!(
            "it has nothing for {}. Give each its name, or declare it `fresh`. `{path}` was looked for \
             as `{}`{}",
            listed(&Vec::from_iter(missing.iter().map(|&(path, _)| path))),
            theirs.name,
            did_you_mean(&theirs.name, self.tensors.keys().filter(|name| !used.contains(name)))
        )
    }

    /// The file's tensor in the layout and type of `weight`, if it has one.
    pub(crate) fn tensor_for(
        &self,
        path: &str,
        Place { theirs, found, .. }: &Place,
        weight: &impl Tensor,
    ) -> Result<Option<HostTensor>> {
        let Some(name) = found else { return Ok(None) };
        let stored = &self.tensors[name];
        let tensor = if theirs.is_transposed { transposed(stored.clone()) } else { stored.clone() };
        // Burn has no tensor without a dimension.
        let is_scalar = tensor.shape().is_empty() && weight.shape() == [1];
        let remedy = match theirs.is_transposed && stored.shape() == weight.shape() {
            true => "if the file has linear layers as Burn does, declare them all `untransposed`",
            false => "build the model in the file's sizes, or declare it `fresh`",
        };
        ensure!(
            (tensor.shape() == weight.shape() || is_scalar)
                && tensor.dtype().is_float() == weight.dtype().is_float(),
            "the file's `{}` gives {}{:?}, but the model's `{path}` is {}{:?}; {remedy}",
            printable(name),
            tensor.dtype(),
            tensor.shape(),
            weight.dtype(),
            weight.shape()
        );
        let tensor = if is_scalar { tensor.reshape([1])? } else { tensor };
        Ok(Some(converted(tensor, weight.dtype())))
    }
}

fn any_matches(patterns: &[Pattern], path: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(path))
}

fn listed(names: &[&String]) -> String {
    let first =
        Vec::from_iter(names.iter().take(MOST_LISTED).map(|name| format!("`{}`", printable(name))));
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

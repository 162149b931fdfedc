//! An update in which parameters have their own rates and weight decays.
//!
//! An optimizer takes one rate a step, so it steps once for each distinct rate.
//!
//! Its weight decay cannot be turned off for some parameters either. So those are set to zero
//! before the step, which leaves nothing to decay, and afterwards they hold the bare step. The new
//! value is that step plus the old value, shrunk by the group's decay.

use std::collections::{BTreeMap, BTreeSet};

use firebox_core::{
    Backend, Context, HostTensor, Model, Result, Tensor, TensorOf, Tensors, ensure,
};

use crate::Schedule;
use crate::group::{Group, Members};

#[derive(Debug, Default)]
pub(crate) struct Groups(Vec<Placed>);

/// A group with its parameters.
#[derive(Debug)]
struct Placed {
    group: Group,
    /// For each parameter, how many layers of the group come after its own.
    depths: BTreeMap<String, i32>,
    /// Whether the model holds it frozen.
    is_held: bool,
    /// The rate of the coming update, before the factor of a layer.
    rate: f64,
    /// The highest rate among its parameters in the latest update.
    last_rate: Option<f64>,
}

impl Groups {
    pub(crate) fn add(&mut self, group: Group, model: &impl Model) -> Result<()> {
        let name = group.name.clone();
        let bind = || -> Result<_> {
            ensure!(self.0.iter().all(|other| other.group.name != name), "the name is taken");
            for number in [group.factor, group.layer_factor, group.decay].into_iter().flatten() {
                let is_valid = (0.0..f64::INFINITY).contains(&number);
                ensure!(is_valid, "a factor or a decay must be 0 or more, not {number}");
            }
            let depths = depths(&members(&group.members, model)?);
            ensure!(
                group.layer_factor.is_none() || depths.values().any(|&depth| depth > 0),
                "a rate by layer needs layers, but its paths do not differ in a number"
            );
            if group.decay.is_some() {
                model.check_decay_is_replaceable(&depths.keys().cloned().collect())?;
            }
            Ok(depths)
        };
        let depths = bind().context(|| format!("cannot add the group `{name}`"))?;
        self.0.push(Placed { group, depths, is_held: false, rate: 0.0, last_rate: None });
        Ok(())
    }

    /// Freezes the groups whose span holds `updates`, and thaws the others. `None` thaws all.
    pub(crate) fn freeze(&mut self, model: &mut impl Model, updates: Option<u64>) -> Result<()> {
        let is_due =
            |placed: &Placed| updates.is_some_and(|updates| placed.group.is_frozen(updates));
        if self.0.iter().all(|placed| placed.is_held == is_due(placed)) {
            return Ok(());
        }
        model
            .hold_frozen(&|path| self.0.iter().any(|placed| is_due(placed) && placed.has(path)))?;
        self.0.iter_mut().for_each(|placed| placed.is_held = is_due(placed));
        Ok(())
    }

    /// Sets the rates for [`step`](Self::step). It is a separate call so that a bad rate is refused
    /// before the model changes. `scheduled` is the learner's rate, and `factor` multiplies all
    /// rates.
    pub(crate) fn set_rates(&mut self, updates: u64, scheduled: f64, factor: f64) -> Result<()> {
        for Placed { group, rate, .. } in &mut self.0 {
            let own = group.schedule.as_mut().map_or(Ok(scheduled), |own| own.at(updates))?;
            *rate = own * factor * group.factor.unwrap_or(1.0);
            ensure!(
                rate.is_finite() && *rate >= 0.0,
                "the learning rate of the group `{}` in update {} is {rate}",
                group.name,
                updates + 1
            );
        }
        Ok(())
    }

    /// Updates the model. `usual` is the rate of a parameter that no group gives one.
    pub(crate) fn step<M: Model>(
        &mut self,
        model: &mut M,
        usual: f64,
        gradients: Tensors<TensorOf<M>>,
    ) -> Result<()> {
        if self.0.is_empty() {
            return model.step(usual, gradients);
        }
        let rates = Tensors::from_iter(gradients.keys().map(|p| (p.clone(), self.rate(p, usual))));
        let kept =
            |(path, rate): (&String, &f64)| Some((path.clone(), 1.0 - rate * self.decay(path)?));
        let kept = Tensors::from_iter(rates.iter().filter_map(kept));
        let mut by_rate = BTreeMap::<u64, Tensors<_>>::new();
        for ((path, gradient), rate) in gradients.into_iter().zip(rates.values()) {
            by_rate.entry(rate.to_bits()).or_default().insert(path, gradient);
        }
        with_decay_replaced(model, &kept, |model| {
            by_rate.into_iter().try_for_each(|(rate, part)| model.step(f64::from_bits(rate), part))
        })?;
        for placed in &mut self.0 {
            let own = rates.iter().filter(|(path, _)| placed.depths.contains_key(*path));
            placed.last_rate = Some(own.map(|(_, &rate)| rate).fold(0.0, f64::max));
        }
        Ok(())
    }

    fn rate(&self, path: &str, usual: f64) -> f64 {
        let mut setters = self.0.iter().rev().filter(|placed| placed.group.sets_rate());
        let own = setters.find_map(|Placed { group, depths, rate, .. }| {
            Some(rate * group.layer_factor.unwrap_or(1.0).powi(*depths.get(path)?))
        });
        own.unwrap_or(usual)
    }

    fn decay(&self, path: &str) -> Option<f64> {
        let mut own = self.0.iter().rev().filter(|placed| placed.depths.contains_key(path));
        own.find_map(|placed| placed.group.decay)
    }

    pub(crate) fn last_rates(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().filter_map(|placed| Some((&*placed.group.name, placed.last_rate?)))
    }

    pub(crate) fn restore_last_rates(&mut self, rates: &BTreeMap<String, f64>) {
        self.0
            .iter_mut()
            .for_each(|placed| placed.last_rate = rates.get(&placed.group.name).copied());
    }

    /// Replaces the groups' own schedules by `others`, and returns them. An empty list removes all.
    pub(crate) fn swap_schedules(
        &mut self,
        others: Vec<Option<Box<dyn Schedule>>>,
    ) -> Vec<Option<Box<dyn Schedule>>> {
        let mut others = others.into_iter();
        let swap = |placed: &mut Placed| {
            std::mem::replace(&mut placed.group.schedule, others.next().flatten())
        };
        self.0.iter_mut().map(swap).collect()
    }

    pub(crate) fn describe(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|placed| placed.group.to_string())
    }
}

impl Placed {
    /// `path` may also be that of a layer's switch between training and evaluation.
    fn has(&self, path: &str) -> bool {
        self.depths.contains_key(path)
            || matches!(&self.group.members, Members::Matching(pattern) if pattern.matches(path))
    }
}

fn members(members: &Members, model: &impl Model) -> Result<BTreeSet<String>> {
    let (mut parts, weights) = (model.parts()?, model.weights()?);
    parts.retain(|_, part| !part.is_buffer);
    if let Members::Matching(pattern) = members {
        pattern.check(parts.keys(), "parameter")?;
    }
    let is_chosen = |path: &str| match members {
        Members::Matching(pattern) => pattern.matches(path),
        Members::Vectors => weights.get(path).is_some_and(|weight| weight.shape().len() <= 1),
    };
    let chosen = parts.iter().filter(|(path, _)| is_chosen(path));
    let chosen = BTreeSet::from_iter(chosen.map(|(_, part)| &part.first_place));
    ensure!(!chosen.is_empty(), "the model has no parameter of one dimension");
    let places = parts.iter().filter(|(_, part)| chosen.contains(&part.first_place));
    Ok(places.map(|(path, _)| path.clone()).collect())
}

/// A layer is the first run of numbers in a path, such as 2 and 1 in `stages.2.1.conv.weight`.
fn depths(paths: &BTreeSet<String>) -> BTreeMap<String, i32> {
    let layer = |path: &String| -> Vec<u64> {
        let numbers = path.split('.').map(|name| name.parse().ok());
        numbers.skip_while(Option::is_none).map_while(|number| number).collect()
    };
    let layers = BTreeSet::from_iter(paths.iter().map(layer));
    let depth = |path| layers.range(layer(path)..).count() as i32 - 1;
    paths.iter().map(|path| (path.clone(), depth(path))).collect()
}

/// Runs `step` so that each parameter in `kept` keeps that share of itself, whatever the optimizer's
/// own decay.
fn with_decay_replaced<M: Model>(
    model: &mut M,
    kept: &Tensors<f64>,
    step: impl FnOnce(&mut M) -> Result<()>,
) -> Result<()> {
    if kept.is_empty() {
        return step(model);
    }
    let (backend, mut before) = (model.backend().clone(), model.weights()?);
    before.retain(|path, _| kept.contains_key(path));
    let zeros = |(path, weight): (&String, &TensorOf<M>)| {
        let bytes = vec![0; weight.shape().iter().product::<usize>() * weight.dtype().size()];
        let zeros = HostTensor::from_bytes(weight.dtype(), weight.shape(), bytes)?;
        Ok((path.clone(), backend.upload(&zeros)?))
    };
    model.replace_weights(before.iter().map(zeros).collect::<Result<_>>()?)?;
    if let Err(error) = step(model) {
        return model.replace_weights(before).and(Err(error));
    }
    let mut after = model.weights()?;
    after.retain(|path, _| kept.contains_key(path));
    for ((bare_step, weight), &kept) in after.values_mut().zip(before.values()).zip(kept.values()) {
        *bare_step = backend.axpby(kept, weight, 1.0, bare_step)?;
    }
    model.replace_weights(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_counted_from_the_last() {
        let expected = [
            ("embed.weight", 3),
            ("layers.2.0.weight", 2),
            ("layers.2.1.mlp.0.weight", 1),
            ("layers.2.1.mlp.2.weight", 1),
            ("layers.10.0.weight", 0),
        ];
        let expected = BTreeMap::from(expected.map(|(path, depth)| (path.to_owned(), depth)));
        assert_eq!(depths(&expected.keys().cloned().collect()), expected);
    }
}

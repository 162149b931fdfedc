//! The first bad value of an iteration, in the order of execution.
//!
//! An infinity is not always bad: masks hold them on purpose. So it counts in what a layer, a loss, a
//! backward pass or an update gives, but in a weight or an input only a NaN does.

use std::collections::BTreeSet;
use std::fmt;

use firebox_core::HostTensor;
use firebox_core::internal::probe::Kind;
use serde::{Deserialize, Serialize};

use crate::Number;

/// What is kept of a tensor of the replayed iteration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub kind: Kind,
    pub name: String,
    pub shape: Vec<usize>,
    /// The lowest and the highest finite value.
    pub range: Option<(Number, Number)>,
    pub nans: usize,
    /// How many values are negative infinity, and how many positive.
    pub infinities: [usize; 2],
    /// The places in the batch whose rows are not finite, if the first axis can be the batch's.
    pub bad_samples: BTreeSet<usize>,
}

impl Observation {
    pub fn new(kind: Kind, name: &str, tensor: &HostTensor, samples: usize) -> Self {
        let (name, shape, values) = (name.into(), tensor.shape().to_vec(), tensor.to_f64s());
        let has_rows =
            matches!(kind, Kind::Input | Kind::Output | Kind::Own | Kind::OutputGradient)
                && shape.first().is_some_and(|rows| *rows > 0 && rows.is_multiple_of(samples));
        let (range, nans, infinities, bad_samples) = Default::default();
        let mut seen = Self { kind, name, shape, range, nans, infinities, bad_samples };
        for (index, &value) in values.iter().enumerate() {
            if value.is_finite() {
                let (low, high) = seen.range.get_or_insert((Number(value), Number(value)));
                (low.0, high.0) = (low.0.min(value), high.0.max(value));
                continue;
            }
            match value.is_nan() {
                true => seen.nans += 1,
                false => seen.infinities[usize::from(value > 0.0)] += 1,
            }
            seen.bad_samples.extend(has_rows.then(|| index / (values.len() / samples)));
        }
        seen
    }

    pub fn is_finite(&self) -> bool {
        self.nans == 0 && self.infinities == [0, 0]
    }

    fn is_bad(&self) -> bool {
        match self.kind {
            Kind::Data => false,
            Kind::Weight | Kind::Input => self.nans > 0,
            Kind::Own => self.nans > 0 || self.infinities[1] > 0,
            _ => !self.is_finite(),
        }
    }

    /// What it is, such as "the output of `head`".
    pub fn subject(&self) -> String {
        let name = &self.name;
        match self.kind {
            Kind::Weight => format!("`{name}` before the step"),
            Kind::Data | Kind::Input => format!("the input of `{name}`"),
            Kind::Output => format!("the output of `{name}`"),
            Kind::Own => format!("the dump `{name}`"),
            Kind::Loss if name == "loss" => "the loss".into(),
            Kind::Loss => format!("the loss `{name}`"),
            Kind::OutputGradient => format!("the gradient of the output of `{name}`"),
            Kind::BatchGradient => format!("the gradient of `{name}`"),
            Kind::Gradient => format!("the mean gradient of `{name}`"),
            Kind::Updated => format!("`{name}` after the update"),
        }
    }
}

/// Its shape and its values.
impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [(self.nans, "NaN"), (self.infinities.iter().sum(), "infinite")];
        let counts = counts.into_iter().filter(|&(count, _)| count > 0);
        let mut words = Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}")));
        let which = if self.is_finite() { "finite," } else { "the rest" };
        words.extend(self.range.map(|(low, high)| format!("{which} from {low:.4} to {high:.4}")));
        write!(f, "{:?} {}", self.shape, words.join(", "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    Before,
    Forward,
    Backward,
    Update,
}

#[derive(Debug)]
pub struct Origin<'a> {
    pub pass: Pass,
    /// How many tensors came before it, by which the ranks' origins are ordered.
    pub position: usize,
    pub bad: &'a Observation,
    /// What made it, in words.
    pub cause: String,
    /// What went into that.
    pub inputs: Vec<&'a Observation>,
}

impl<'a> Origin<'a> {
    /// `None` if all is well.
    pub fn find(all: &'a [Observation]) -> Option<Self> {
        let position = all.iter().position(Observation::is_bad)?;
        let (before, first) = (&all[..position], &all[position]);
        let last = |kinds: &[Kind]| before.iter().rfind(|seen| kinds.contains(&seen.kind));
        let of = |kind: Kind, name: &str| {
            before.iter().rfind(|seen| seen.kind == kind && seen.name == name)
        };
        let origin = |pass, bad, cause: &str, inputs: &[Option<&'a Observation>]| {
            let inputs = inputs.iter().copied().flatten().collect();
            Some(Self { pass, position, bad, cause: cause.into(), inputs })
        };
        let latest = last(&[Kind::Output, Kind::Own]);
        let outside = |bad: &'a Observation| match latest {
            Some(latest) => {
                let cause = format!("the step's own code after `{}`", latest.name);
                origin(Pass::Forward, bad, &cause, &[Some(latest)])
            }
            None if bad.kind == Kind::Input => origin(Pass::Forward, bad, "the batch", &[]),
            None => origin(Pass::Forward, bad, "the batch, or the step's own code", &[]),
        };
        match first.kind {
            Kind::Weight => origin(Pass::Before, first, "an earlier iteration or a handler", &[]),
            Kind::Data | Kind::Input | Kind::Own | Kind::Loss => outside(first),
            Kind::Output => {
                let inputs = before.iter().rev().take_while(|seen| seen.kind == Kind::Input);
                if let Some(infinite) = inputs.clone().find(|input| !input.is_finite()) {
                    return outside(infinite);
                }
                let weights = before.iter().filter(|w| w.kind == Kind::Weight && is_in(w, first));
                let mut inputs = Vec::from_iter(inputs.map(Some));
                inputs.reverse();
                inputs.extend(weights.take(4).map(Some));
                origin(Pass::Forward, first, &format!("the layer `{}`", first.name), &inputs)
            }
            Kind::OutputGradient | Kind::BatchGradient => Some(Self::backward(all, position)),
            Kind::Gradient => {
                let own = of(Kind::BatchGradient, &first.name);
                origin(
                    Pass::Update,
                    first,
                    "an earlier batch of the group, or another rank",
                    &[own],
                )
            }
            Kind::Updated => {
                let inputs = [Kind::Weight, Kind::Gradient].map(|kind| of(kind, &first.name));
                origin(Pass::Update, first, "the optimizer", &inputs)
            }
        }
    }

    /// The gradients of the parameters are shown after those of all outputs, but each was computed
    /// right after that of its layer's output.
    fn backward(all: &'a [Observation], position: usize) -> Self {
        let (before, first) = (&all[..position], &all[position]);
        let pass_so_far = before.iter().rev().take_while(|seen| seen.kind != Kind::Loss);
        let finite = Vec::from_iter(pass_so_far.filter(|seen| seen.kind == Kind::OutputGradient));
        let parameters = all[position..].iter().take_while(|seen| seen.kind != Kind::Loss);
        let parameters =
            parameters.filter(|seen| seen.kind == Kind::BatchGradient && seen.is_bad());
        let of = |kind, layer: &Observation| {
            before.iter().rfind(|seen| seen.kind == kind && seen.name == layer.name)
        };
        let in_own_layer = finite.iter().rev().find_map(|&layer| {
            let is_own = |parameter: &&Observation| {
                parameter.name.rsplit_once('.').is_some_and(|(path, _)| path == layer.name)
            };
            Some((layer, parameters.clone().find(is_own)?))
        });
        let (bad, cause, inputs) = match (in_own_layer, finite.first()) {
            (Some((layer, bad)), _) => {
                (bad, format!("the layer `{}`", layer.name), [of(Kind::Input, layer), Some(layer)])
            }
            _ if first.kind == Kind::BatchGradient => {
                (first, "the code that uses this parameter".into(), [of(Kind::Weight, first), None])
            }
            (None, Some(&later)) => {
                let cause =
                    format!("`{}`, or the code between it and `{}`", later.name, first.name);
                (first, cause, [of(Kind::Output, first), Some(later)])
            }
            (None, None) => {
                let cause = format!("the code between `{}` and the loss", first.name);
                let loss = before.iter().rfind(|seen| seen.kind == Kind::Loss);
                (first, cause, [of(Kind::Output, first), loss])
            }
        };
        let inputs = inputs.into_iter().flatten().collect();
        Self { pass: Pass::Backward, position, bad, cause, inputs }
    }
}

fn is_in(parameter: &Observation, layer: &Observation) -> bool {
    parameter.name.strip_prefix(&layer.name).is_some_and(|rest| rest.starts_with('.'))
}

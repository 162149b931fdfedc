//! Every tensor of the replayed iteration, in the order of execution.
//!
//! Burn has no hooks in its backward pass. So each layer leaves a way to take its output's gradient
//! from the result of that pass, and the gradients are shown afterwards, last layer first.

use std::any::Any;
use std::fmt;

use super::layer_paths::{Layer, LayerPaths};
use crate::{Backend, DType, HostTensor, Result, Tensors, Weights};

/// What a tensor is to the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    /// A parameter or a buffer, before the step.
    Weight,
    /// The input of the first layer, or the targets of a loss.
    Data,
    /// An input of the layer whose output follows.
    Input,
    Output,
    /// What the program dumps itself.
    Own,
    Loss,
    OutputGradient,
    /// A parameter's gradient from this batch on this rank.
    BatchGradient,
    /// The same after accumulating, and in an update, after averaging over the ranks.
    Gradient,
    /// A parameter after the update.
    Updated,
}

/// One tensor, as it is shown to the trace's callback.
#[derive(Debug)]
pub struct Sight<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub tags: &'a [(String, String)],
    pub tensor: Result<HostTensor>,
}

/// Takes a gradient from the result of a backward pass, unless it is not in there.
pub type TakeGradient = Box<dyn Fn(&mut dyn Any) -> Option<Result<HostTensor>>>;

/// Names each tensor that it is shown, and passes it to the callback `look`.
pub struct Trace {
    look: Box<dyn FnMut(Sight<'_>)>,
    watches_layers: bool,
    paths: LayerPaths,
    /// The addresses of the learners whose weights have been shown.
    learners: Vec<usize>,
    calls: Vec<Call>,
    /// While the backward pass recomputes a block: the index in `calls` of the next layer.
    repeated: Option<usize>,
}

struct Call {
    name: String,
    take_gradient: Option<TakeGradient>,
    gradient: Option<Result<HostTensor>>,
}

impl Trace {
    pub fn new(watches_layers: bool, look: impl FnMut(Sight<'_>) + 'static) -> Self {
        let (paths, learners, calls, repeated) = Default::default();
        Self { look: Box::new(look), watches_layers, paths, learners, calls, repeated }
    }

    pub fn show(&mut self, sight: Sight<'_>) {
        (self.look)(sight);
    }

    pub fn show_one(&mut self, kind: Kind, name: &str, tensor: Result<HostTensor>) {
        self.show(Sight { kind, name, tags: &[], tensor });
    }

    /// Reads and shows one tensor at a time, so that the host never holds a whole model.
    pub fn show_all<B: Backend>(
        &mut self,
        (kind, prefix): (Kind, &str),
        backend: &B,
        tensors: &Tensors<B::Tensor>,
    ) {
        for (path, tensor) in tensors {
            self.show_one(kind, &format!("{prefix}{path}"), backend.read(tensor));
        }
    }

    /// Shows the weights of a learner's `model`, and learns its layers, unless that has been done.
    pub fn meet<M: Weights>(&mut self, prefix: &str, model: &M) {
        let address = std::ptr::from_ref(model).addr();
        if self.learners.contains(&address) {
            return;
        }
        self.learners.push(address);
        match model.weights() {
            Ok(weights) => self.show_all((Kind::Weight, prefix), model.backend(), &weights),
            Err(error) => self.show_one(Kind::Weight, prefix, Err(error)),
        }
        self.paths.add(prefix, &model.outline());
    }
}

/// For the kernels.
impl Trace {
    pub fn watches_layers(&self) -> bool {
        self.watches_layers
    }

    /// Shows a call of `layer` that has just returned. `tensors` reads its inputs and its output.
    pub fn show_call(
        &mut self,
        layer: Layer,
        tensors: impl FnOnce() -> (Vec<Result<HostTensor>>, Result<HostTensor>),
        take_gradient: Option<TakeGradient>,
    ) {
        if let Some(next) = &mut self.repeated {
            if let Some(call) = self.calls.get_mut(*next) {
                call.take_gradient = take_gradient;
            }
            *next += 1;
            return;
        }
        let (name, (inputs, output)) = (self.paths.name_of(layer), tensors());
        inputs.into_iter().for_each(|input| self.show_one(Kind::Input, &name, input));
        self.show_one(Kind::Output, &name, output);
        self.calls.push(Call { name, take_gradient, gradient: None });
    }

    /// The number of the next call.
    pub fn position(&self) -> usize {
        self.repeated.unwrap_or(self.calls.len())
    }

    /// Treats the next calls as repeats of those from `position` on, so that they are not shown
    /// twice. With `None` they are new calls again. Returns the previous setting.
    pub fn repeat_from(&mut self, position: Option<usize>) -> Option<usize> {
        std::mem::replace(&mut self.repeated, position)
    }

    /// Takes the gradients of the layers' outputs from `gradients`, the result of a backward pass.
    pub fn take_gradients(&mut self, gradients: &mut dyn Any) {
        for call in self.calls.iter_mut().filter(|call| call.gradient.is_none()) {
            call.gradient = call.take_gradient.as_ref().and_then(|take| take(gradients));
        }
    }

    /// Shows the gradients that have been taken, as if the loss had not been multiplied by `scale`.
    pub fn show_output_gradients(&mut self, scale: Option<f64>) {
        for Call { name, gradient, .. } in self.calls.iter_mut().rev() {
            let Some(gradient) = gradient.take() else { continue };
            let tensor = gradient.and_then(|gradient| unscaled(gradient, scale));
            (self.look)(Sight { kind: Kind::OutputGradient, name, tags: &[], tensor });
        }
    }
}

fn unscaled(gradient: HostTensor, scale: Option<f64>) -> Result<HostTensor> {
    let Some(scale) = scale else { return Ok(gradient) };
    let values = Vec::from_iter(gradient.to_f64s().into_iter().map(|value| value / scale));
    HostTensor::from_f64s(DType::F32, gradient.shape(), &values)
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("calls", &self.calls.len()).finish_non_exhaustive()
    }
}

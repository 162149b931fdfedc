//! Reports each layer's call to a journal or a replay, on any backend. Without either, a call costs
//! two branches.
//!
//! Burn keeps no gradient but those of leaves. So in the replayed iteration a leaf of negative zeros is
//! added to each output. That changes no bit of it, and the leaf gets the output's gradient.

use std::any::Any;

use burn::module::{Param, ParameterValue};
use burn::tensor::{DType, Gradients, Int, Tensor, TensorData};
use firebox_core::internal::digest::{Digest, mix};
use firebox_core::internal::probe::{self, Kind, Layer, Probe, TakeGradient, Trace};
use firebox_core::{DType as HostDType, HostTensor, Result};

use crate::bridge::Values;

/// A layer of the type `kind`. Its path is that of `param` without the last `depth` names.
pub(crate) fn holding<T: ParameterValue>(
    kind: &'static str,
    param: &Param<T>,
    depth: usize,
) -> Layer {
    Layer::Holding { kind, id: param.id.val(), address: std::ptr::from_ref(param).addr(), depth }
}

/// A layer of the type `kind`, which has no parameter.
pub(crate) fn plain<L>(kind: &'static str, layer: &L) -> Layer {
    Layer::Plain { kind, address: (size_of::<L>() > 0).then(|| std::ptr::from_ref(layer).addr()) }
}

/// A call of a layer that has yet to give its [`output`](Self::output).
pub(crate) struct Call {
    layer: Layer,
    /// `None` unless it is traced.
    inputs: Option<Vec<Result<HostTensor>>>,
}

/// Begins a call of `layer`.
#[inline]
pub(crate) fn watch(layer: Layer, inputs: &[&dyn Operand]) -> Call {
    let inputs = probe::with(|probe| {
        if let Some(&first) = inputs.first()
            && !std::mem::replace(&mut probe.notes.has_seen_a_layer, true)
            && !first.has_history()
        {
            note_data(probe, "input", first);
        }
        let is_traced = probe.trace.as_ref().is_some_and(Trace::watches_layers);
        is_traced.then(|| inputs.iter().map(|input| input.read()).collect())
    });
    Call { layer, inputs: inputs.flatten() }
}

/// Reports the targets of a loss as data of the batch.
pub(crate) fn watch_targets(targets: &Tensor<1, Int>) {
    probe::with(|probe| note_data(probe, "target", targets));
}

fn note_data(probe: &mut Probe, name: &str, tensor: &dyn Operand) {
    if probe.notes.takes_data {
        probe.notes.data.push(tensor.digest());
    }
    if let Some(trace) = &mut probe.trace {
        trace.show_one(Kind::Data, name, tensor.read());
    }
}

impl Call {
    pub(crate) fn output<const D: usize>(self, output: Tensor<D>) -> Tensor<D> {
        let Some(inputs) = self.inputs else { return output };
        let zeros = || output.clone().detach().full_like(-0.0).require_grad();
        let leaf = output.is_tracked().then(zeros);
        let take_gradient = leaf.clone().map(|leaf| -> TakeGradient {
            Box::new(move |all: &mut dyn Any| {
                Some(leaf.grad_remove(all.downcast_mut::<Gradients>()?)?.read())
            })
        });
        probe::with_trace(|trace| {
            trace.show_call(self.layer, || (inputs, output.read()), take_gradient)
        });
        leaf.into_iter().fold(output, Tensor::add)
    }
}

/// An input of a layer, whatever its rank and kind.
pub(crate) trait Operand {
    fn has_history(&self) -> bool;
    fn read(&self) -> Result<HostTensor>;
    fn digest(&self) -> Digest;
}

impl<const D: usize> Operand for Tensor<D> {
    fn has_history(&self) -> bool {
        self.is_tracked()
    }

    fn read(&self) -> Result<HostTensor> {
        floats_on_host(self.clone().dequantize().into_data())
    }

    fn digest(&self) -> Digest {
        match Values::of(self) {
            Ok(values) => firebox_cpu::digest::digest(&[values.floats()]),
            Err(_) => self.read().map(|copy| Digest::of(&copy)).unwrap_or_default(),
        }
    }
}

impl<const D: usize> Operand for Tensor<D, Int> {
    fn has_history(&self) -> bool {
        false
    }

    fn read(&self) -> Result<HostTensor> {
        HostTensor::new(self.dims(), self.to_data().iter::<i64>().collect())
    }

    fn digest(&self) -> Digest {
        let (hash, squares) = (self.to_data().iter::<i64>())
            .fold((0, 0.0), |(hash, sum), x| (mix(hash, x as u64), sum + (x as f64).powi(2)));
        Digest { hash: Some(hash), squares }
    }
}

fn floats_on_host(data: TensorData) -> Result<HostTensor> {
    let dtype = match data.dtype() {
        DType::F64 => HostDType::F64,
        DType::F16 => HostDType::F16,
        DType::BF16 => HostDType::BF16,
        _ => HostDType::F32,
    };
    HostTensor::from_bytes(dtype, data.shape().to_vec(), data.as_bytes().to_vec())
}

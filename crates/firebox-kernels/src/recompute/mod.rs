//! Running a block twice, so that its activations need not be kept.
//!
//! The first run has no graph. The second, in the backward pass, runs a [`Twin`] of the block on a graph
//! of its own, whose gradients are handed to the block's parameters. An operation of Burn has a fixed
//! number of inputs, so the parameters join the graph one by one: each by a link that passes the input
//! on, and picks up that parameter's gradient on the way back.

mod twin;

use std::sync::{Arc, Mutex, Once, PoisonError};

use burn::module::Module;
use burn::tensor::Tensor;
use firebox_core::internal::probe::with_trace;
use firebox_core::warning;

use self::twin::{Twin, leaf};
use crate::bridge::{Values, draw_seed, node, record_values};
use crate::fallback::{Reason, or_burns};

/// `forward(block, input)`, whose activations are computed again in the backward pass.
///
/// Until then only the input and the output are kept. The second run draws the same random numbers, and
/// moves no running statistics. To repeat those numbers, the device is reseeded from its own generator.
/// So the dropout masks differ from those of a run without `recompute`.
///
/// Whatever trains must be in `block` or `input`. If `forward` holds another such tensor, or for
/// anything but `f32` on flex, this is a plain call, which [`fallbacks`](crate::fallbacks) lists.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::transformer::TransformerEncoderConfig, prelude::*};
/// use firebox_kernels::{AttentionMask, FastAttention, recompute};
///
/// let device = Device::flex().autodiff();
/// let encoder = TransformerEncoderConfig::new(8, 16, 2, 3).init(&device);
/// let mut x = Tensor::ones([1, 5, 8], &device);
/// for layer in &encoder.layers {
///     x = recompute(layer, x, |layer, x| layer.fast(x, &AttentionMask::new().causal()));
/// }
/// let gradients = x.sum().backward();
/// assert!(encoder.layers[0].mha.query.weight.grad(&gradients).is_some());
/// # }
/// ```
pub fn recompute<M: Module + 'static, const D: usize, const E: usize>(
    block: &M,
    input: Tensor<D>,
    forward: impl Fn(&M, Tensor<D>) -> Tensor<E> + Send + 'static,
) -> Tensor<E> {
    let device = input.device();
    if !device.is_autodiff() {
        return forward(block, input);
    }
    let (x, twin) =
        match Values::of_f32(&input).and_then(|x| Ok((x, Twin::with_new_leaves(block)?))) {
            Ok(both) => both,
            Err(reason) => return or_burns("recompute", Err(reason), || forward(block, input)),
        };
    let seed = draw_seed(&device);
    device.seed(seed);
    let first_call = with_trace(|trace| trace.position());
    let output = forward(&block.clone().no_grad(), leaf(input.clone(), false));
    let y = match graphless(&output) {
        Ok(y) => y,
        // The first run has moved the running statistics already.
        Err(reason) => {
            return or_burns("recompute", Err(reason), || {
                again(first_call, || forward(&twin::sharing_leaves(block), input))
            });
        }
    };

    let Twin { module, originals, leaves } = twin;
    let gradients = Arc::new(Mutex::new(Vec::<Option<Values>>::new()));
    let mut carrier = input.clone();
    for original in originals {
        let gradients = Arc::clone(&gradients);
        carrier = record_values([node(&carrier), Some(original)], x.clone(), move |dx, _| {
            [Some(dx), gradients.lock().unwrap_or_else(PoisonError::into_inner).pop().flatten()]
        });
    }
    let second_input = leaf(input.clone(), input.is_tracked());
    record_values([node(&carrier)], y.clone(), move |dy, _| {
        let next_seed = draw_seed(&device);
        device.seed(seed);
        let output = again(first_call, || forward(&module, second_input.clone()));
        device.seed(next_seed);
        warn_unless_repeated(&y, &output);

        let mut all = output.is_tracked().then(|| (output * dy.into_tensor()).sum().backward());
        with_trace(|trace| all.iter_mut().for_each(|all| trace.take_gradients(all)));
        *gradients.lock().unwrap_or_else(PoisonError::into_inner) =
            leaves.into_iter().map(|gradient_in| gradient_in(all.as_mut())).collect();
        [Some(twin::gradient_or_zeros(&second_input, all.as_mut()))]
    })
}

/// Tells a replay that `run` repeats the layer calls from `first_call` on, so none is dumped twice.
fn again<T>(first_call: Option<usize>, run: impl FnOnce() -> T) -> T {
    let outer = with_trace(|trace| trace.repeat_from(first_call));
    let output = run();
    with_trace(|trace| trace.repeat_from(outer.flatten()));
    output
}

fn graphless<const D: usize>(output: &Tensor<D>) -> Result<Values, Reason> {
    match output.is_tracked() {
        true => Err("the closure holds a tensor that takes gradients: make it part of the block"),
        false => Values::of_f32(output),
    }
}

fn warn_unless_repeated<const D: usize>(first: &Values, second: &Tensor<D>) {
    static WARNING: Once = Once::new();
    let is_same = |(a, b): (&f32, &f32)| a.to_bits() == b.to_bits();
    if !Values::of_f32(second)
        .is_ok_and(|second| first.floats().iter().zip(second.floats()).all(is_same))
    {
        WARNING.call_once(|| {
            warning!(
                "a block under `recompute` gave another output the second time, so its gradients are \
                 wrong: it depends on something that changed, or another thread drew random numbers \
                 from the device"
            );
        });
    }
}

//! Finds a BatchNorm that should train, but acts as in evaluation.
//!
//! Burn decides that by the device of the layer's input. A batch without autodiff gets it from the first
//! weight that it meets, so only a BatchNorm that takes the batch directly is affected.

use burn::module::Module;
use firebox_core::{Backend, Result, Tensors, warning};

use crate::{Burn, BurnTensor, walk};

/// Warns of each that has one of the `gradients`, and yet has the running statistics of a new layer.
pub(crate) fn warn_of_idle(
    module: &impl Module,
    gradients: &Tensors<BurnTensor>,
    backend: &Burn,
) -> Result<()> {
    let switches = walk::switches(module);
    let layers = gradients.keys().filter_map(|path| path.strip_suffix("gamma"));
    let trains = |layer: &&str| switches.get(&format!("{layer}training")) == Some(&true);
    let layers = Vec::from_iter(layers.filter(trains));
    if layers.is_empty() {
        return Ok(());
    }
    // BatchNorm holds its latest statistics back until this call.
    let tensors = walk::tensors(&module.valid());
    for layer in layers {
        let is_all = |name: &str, initial: f64| match tensors.get(&format!("{layer}{name}")) {
            Some(tensor) => {
                backend.read(tensor).map(|it| it.to_f64s().iter().all(|&x| x == initial))
            }
            None => Ok(false),
        };
        if is_all("running_mean", 0.0)? && is_all("running_var", 1.0)? {
            warning!(
                "`{layer}running_mean` did not change in training, so that BatchNorm does not \
                 normalize its batches; make its input on `device.autodiff()`"
            );
        }
    }
    Ok(())
}

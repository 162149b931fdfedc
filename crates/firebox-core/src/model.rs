use std::collections::BTreeSet;

use crate::internal::chunks::chunks;
use crate::internal::part::Part;
use crate::internal::probe::Outline;
use crate::{Backend, DType, HostTensor, Persist, Result, Tensors, bail, ensure, operands};

/// The tensor type of a [`Weights`] or a [`Model`].
pub type TensorOf<W> = <<W as Weights>::Backend as Backend>::Tensor;

/// A module whose parameters and buffers can be read and replaced by path.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a module whose weights firebox can read",
    note = "use `learner.eval()`, or wrap a Burn module: `BurnModule::new(module)?`"
)]
pub trait Weights {
    /// Where the tensors live.
    type Backend: Backend;

    /// The user's own type, on which a step calls `forward`.
    type Module;

    /// The device of the tensors.
    fn backend(&self) -> &Self::Backend;

    /// The user's module.
    fn module(&self) -> &Self::Module;

    /// All parameters and buffers as they are now. Later training does not change the result.
    fn weights(&self) -> Result<Tensors<TensorOf<Self>>>;

    /// Replaces the tensors at the given paths and keeps the others.
    ///
    /// Parameters stay trainable and keep their optimizer state. An unknown path, or another shape
    /// or type, is an error, and then nothing has changed.
    fn replace_weights(&mut self, weights: Tensors<TensorOf<Self>>) -> Result<()>;

    /// Copies all parameters and buffers from the device in one round trip.
    fn read_weights(&self) -> Result<Tensors<HostTensor>> {
        self.backend().read_named(self.weights()?)
    }

    /// Replaces all parameters and buffers. Fails, naming the path, unless they fit exactly.
    fn load_weights(&mut self, weights: &Tensors<HostTensor>) -> Result<()> {
        operands::same_model(&self.weights()?, weights)?;
        // In parts, so that the old and the new weights are never both whole on the device.
        chunks(weights.clone())
            .try_for_each(|chunk| self.replace_weights(self.backend().upload_named(&chunk)?))
    }

    /// For each tensor, its layer and whether it is a buffer or tied. By default all are untied
    /// parameters of an unknown layer.
    #[doc(hidden)]
    fn parts(&self) -> Result<Tensors<Part>> {
        let part = |path: String| {
            let part =
                Part { plain_path: path.clone(), first_place: path.clone(), ..Part::default() };
            (path, part)
        };
        Ok(self.weights()?.into_keys().map(part).collect())
    }

    /// What a replay needs to name the layers of [`module`](Self::module). By default it is empty.
    #[doc(hidden)]
    fn outline(&self) -> Outline {
        Outline::default()
    }
}

/// A module with its optimizer. [`Persist`] covers both.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a model that firebox can train",
    note = "join a Burn module to its optimizer: `BurnModel::new(module, optimizer)?`"
)]
pub trait Model: Weights + Persist {
    /// A loss with its gradient history.
    type Loss;

    /// The module in evaluation mode.
    type Eval: Weights<Backend = Self::Backend>;

    /// A copy for evaluation. Nothing done to either one reaches the other.
    fn eval(&self) -> Self::Eval;

    /// The paths of the parameters that take gradients. All other weights are buffers or frozen.
    fn trainable(&self) -> BTreeSet<String>;

    /// The value of a loss, without its history.
    fn detach(&self, loss: &Self::Loss) -> TensorOf<Self>;

    /// The gradient of `loss` for each trainable parameter that it depends on.
    fn backward(&self, loss: Self::Loss) -> Result<Tensors<TensorOf<Self>>>;

    /// Updates the parameters that have a gradient.
    ///
    /// An unknown path, or another shape or type, is an error, and then nothing has changed.
    fn step(&mut self, learning_rate: f64, gradients: Tensors<TensorOf<Self>>) -> Result<()>;

    /// Freezes the parameters and layers whose paths `is_frozen` accepts, and thaws those that only
    /// an earlier call froze. A learner's groups use this, and checkpoints do not keep it.
    ///
    /// # Errors
    ///
    /// The default always fails.
    fn hold_frozen(&mut self, is_frozen: &dyn Fn(&str) -> bool) -> Result<()> {
        let _ = is_frozen;
        bail!("this kind of model cannot freeze its parameters")
    }

    /// Makes [`module`](Weights::module) return a copy in `dtype`, for mixed precision. The weights
    /// and the optimizer keep their type, and the gradients may be of either type.
    ///
    /// # Errors
    ///
    /// If the device cannot compute in `dtype`. The default always fails.
    fn compute_in(&mut self, dtype: DType) -> Result<()> {
        bail!("this kind of model cannot compute in {dtype} beside weights of another type")
    }

    /// The [gradients](Self::backward) of `loss` times `scale`.
    ///
    /// # Errors
    ///
    /// The default fails unless `scale` is 1.
    fn backward_scaled(&self, loss: Self::Loss, scale: f64) -> Result<Tensors<TensorOf<Self>>> {
        ensure!(scale == 1.0, "this kind of model cannot scale its loss");
        self.backward(loss)
    }

    /// Fails if the optimizer's step for one of `paths` depends on the parameter's value other than
    /// through weight decay, as LAMB's does. A group could then not replace that decay.
    #[doc(hidden)]
    fn check_decay_is_replaceable(&self, paths: &BTreeSet<String>) -> Result<()> {
        let _ = paths;
        Ok(())
    }
}

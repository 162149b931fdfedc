use std::collections::BTreeSet;
use std::fmt;

use burn::module::{Module, Param};
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::tensor::{Float, Gradients, Tensor};
use firebox_core::{
    Backend, Context, Model, Persist, Record, Result, Tensors, Weights, bail, ensure, operands,
};

use crate::walk::{self, Visit};
use crate::{Burn, BurnModule, BurnTensor, optimizer};

/// A Burn module with its optimizer, for a `Learner` to train.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::LinearConfig, optim::SgdConfig, prelude::*};
/// use firebox_burn::BurnModel;
/// use firebox_core::{Model, Weights};
///
/// let device = Device::flex().autodiff();
/// let mut model = BurnModel::new(LinearConfig::new(2, 1).init(&device), SgdConfig::new().init())?;
/// let bias = model.read_weights()?["bias"].to_scalar()?;
///
/// let loss = model.module().forward(Tensor::<2>::zeros([1, 2], &device)).sum();
/// model.step(0.5, model.backward(loss)?)?;
/// assert!((model.read_weights()?["bias"].to_scalar()? - (bias - 0.5)).abs() < 1e-6);
/// # }
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug)]
pub struct BurnModel<M> {
    weights: BurnModule<M>,
    optimizer: Optimizer,
}

struct Optimizer(ModuleOptimizer);

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ModuleOptimizer")
    }
}

impl<M: Module> BurnModel<M> {
    /// Wraps `module` and draws its initial weights, so seed the device first.
    ///
    /// Fails unless the module has a parameter to train, and is on one device.
    pub fn new(module: M, optimizer: impl Into<ModuleOptimizer>) -> Result<Self> {
        let model =
            Self { weights: BurnModule::new(module)?, optimizer: Optimizer(optimizer.into()) };
        ensure!(
            !model.trainable().is_empty(),
            "no parameter of the module takes gradients: build it on `device.autodiff()`"
        );
        Ok(model)
    }

    /// Changes the module in mid-run, as by `unfreeze`. A checkpoint keeps weights and optimizer
    /// state, but not which parameters are frozen: repeat the change after a resume.
    pub fn map_module(&mut self, change: impl FnOnce(M) -> M) {
        self.weights.map(change);
    }

    /// Gives the module back.
    pub fn into_module(self) -> M {
        // Burn's records lack the statistics that BatchNorm holds back until this call.
        self.module().valid();
        self.weights.into_module()
    }
}

impl<M: Module> Weights for BurnModel<M> {
    type Backend = Burn;
    type Module = M;

    fn backend(&self) -> &Burn {
        self.weights.backend()
    }

    fn module(&self) -> &M {
        self.weights.module()
    }

    fn weights(&self) -> Result<Tensors<BurnTensor>> {
        self.weights.weights()
    }

    fn replace_weights(&mut self, weights: Tensors<BurnTensor>) -> Result<()> {
        self.weights.replace_weights(weights)
    }
}

impl<M: Module> Model for BurnModel<M> {
    type Loss = Tensor<1>;
    type Eval = BurnModule<M>;

    fn eval(&self) -> BurnModule<M> {
        self.weights.valid()
    }

    fn trainable(&self) -> BTreeSet<String> {
        let slots = walk::slots(self.module()).into_iter();
        slots.filter(|(_, slot)| slot.is_trainable).map(|(path, _)| path).collect()
    }

    fn detach(&self, loss: &Tensor<1>) -> BurnTensor {
        loss.clone().into()
    }

    fn backward(&self, loss: Tensor<1>) -> Result<Tensors<BurnTensor>> {
        let [len] = loss.dims();
        ensure!(len == 1, "the loss must be one number, not {len}: take their mean");
        ensure!(loss.is_tracked(), "the loss does not depend on any trainable parameter");
        let take = TakeGradients { all: loss.backward(), by_path: Tensors::new() };
        Ok(walk::visit(self.module(), take).by_path)
    }

    fn step(&mut self, learning_rate: f64, gradients: Tensors<BurnTensor>) -> Result<()> {
        let file = FileGradients { by_path: gradients, by_id: GradientsParams::new(), fit: Ok(()) };
        let FileGradients { by_path, by_id, fit } = walk::visit(self.module(), file);
        fit?;
        if let Some(path) = by_path.keys().next() {
            bail!("the model has no `{path}`");
        }
        self.weights.map(|module| self.optimizer.0.step(learning_rate, module, by_id));
        Ok(())
    }
}

struct TakeGradients {
    all: Gradients,
    by_path: Tensors<BurnTensor>,
}

impl Visit for TakeGradients {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
        if param.is_require_grad()
            && let Some(gradient) = param.grad_remove(&mut self.all)
        {
            self.by_path.insert(path.into(), gradient.into());
        }
    }
}

struct FileGradients {
    by_path: Tensors<BurnTensor>,
    by_id: GradientsParams,
    fit: Result<()>,
}

impl Visit for FileGradients {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
        let Some(gradient) = self.by_path.remove(path) else { return };
        // Gradients that were accumulated before a parameter froze are dropped.
        if !param.is_require_grad() {
            return;
        }
        if let Err(misfit) = operands::same_layout(&BurnTensor::from(param.val()), &gradient) {
            self.fit = Err(misfit.context(format!("`{path}`")));
        } else if let Ok(gradient) = gradient.into_tensor::<D, Float>() {
            self.by_id.register(param.id, gradient);
        }
    }
}

/// The weights are the record's tensors, and the child `optimizer` has a child for each parameter.
impl<M: Module> Persist for BurnModel<M> {
    fn save(&self) -> Result<Record> {
        let (optimizer, slots) = (self.optimizer.0.clone(), walk::slots(self.module()));
        let save =
            move || optimizer::save(optimizer, &slots).context(|| "cannot save the optimizer");
        // Like the weights, state in main memory is left for a checkpoint's own thread to copy.
        let state = if self.backend().is_cpu() { Record::deferred(save) } else { save()? };
        Ok(self.weights.save()?.with_child("optimizer", state))
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        // A difference in the weights explains one in the optimizer, so it is reported first.
        let before = self.weights()?;
        self.weights.load(record)?;
        let slots = walk::slots(self.module());
        match record.child("optimizer").and_then(|r| optimizer::load(&self.optimizer.0, &slots, r))
        {
            Ok(loaded) => self.optimizer.0 = loaded,
            Err(error) => return self.replace_weights(before).and(Err(error)),
        }
        Ok(())
    }
}

use std::collections::BTreeSet;

use burn::module::{Module, Param};
use burn::optim::ModuleOptimizer;
use burn::tensor::{Gradients, Tensor};
use firebox_core::internal::freezing::Freezing;
use firebox_core::internal::ties::Ties;
use firebox_core::internal::weights;
use firebox_core::{
    Backend, Context, HostTensor, Model, Persist, Record, Result, Tensors, Weights, bail, ensure,
    operands,
};

use crate::optimizer::Optimizer;
use crate::walk::{self, Visit};
use crate::{Burn, BurnModule, BurnTensor};

const OPTIMIZER: &str = "optimizer";

/// A Burn module with its optimizer, for a `Learner` to train.
///
/// A `Param` that is cloned into several fields is one parameter: their gradients add up, and they
/// stay equal.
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
    ties: Ties,
    freezing: Freezing,
}

impl<M: Module> BurnModel<M> {
    /// Wraps `module` and draws its initial weights, so seed the device first.
    ///
    /// Fails unless the module has a parameter to train, and is on one device.
    pub fn new(module: M, optimizer: impl Into<ModuleOptimizer>) -> Result<Self> {
        let weights = BurnModule::new(module)?;
        let slots = walk::slots(weights.module());
        let optimizer = Optimizer::new(optimizer.into(), weights.backend(), &slots);
        let mut model =
            Self { weights, optimizer, ties: Ties::default(), freezing: Freezing::default() };
        ensure!(
            !model.trainable().is_empty(),
            "no parameter of the module takes gradients: build it on `device.autodiff()`"
        );
        model.find_ties()?;
        Ok(model)
    }

    /// Changes the module in mid-run, as by `unfreeze`. A checkpoint keeps what has been frozen or
    /// thawed. It cannot keep a change of the module's structure, which a resume must repeat first.
    pub fn map_module(&mut self, change: impl FnOnce(M) -> M) {
        self.weights.map(change);
        // The next backward pass or step refuses clones that do not fit each other.
        let _ = self.find_ties();
    }

    fn find_ties(&mut self) -> Result<()> {
        let slots = walk::slots(self.module());
        let trainable = walk::in_order(&slots).into_iter().filter(|(_, slot)| slot.is_trainable);
        self.ties = Ties::of(trainable.map(|(path, slot)| (path.clone(), slot.id.val())));
        if !self.ties.is_empty() {
            let weights = self.weights()?;
            self.ties.check(&weights)?;
            self.ties.warn_of_differences(&weights, |tensor| self.backend().read(tensor))?;
        }
        self.copy_to_ties()
    }

    fn copy_to_ties(&mut self) -> Result<()> {
        match self.ties.is_empty() {
            true => Ok(()),
            false => self.weights.replace_weights(self.ties.copies(&self.weights()?)),
        }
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

    fn replace_weights(&mut self, mut weights: Tensors<BurnTensor>) -> Result<()> {
        self.ties.spread(&mut weights);
        self.weights.replace_weights(weights)
    }

    fn load_weights(&mut self, weights: &Tensors<HostTensor>) -> Result<()> {
        let ties = self.ties.clone();
        weights::load(self, weights, &ties)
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
        let mut gradients = walk::visit(self.module(), take).by_path;
        self.ties.gather(self.backend(), &mut gradients)?;
        Ok(gradients)
    }

    fn step(&mut self, learning_rate: f64, gradients: Tensors<BurnTensor>) -> Result<()> {
        let sort = SortGradients { given: gradients, due: Tensors::new(), fit: Ok(()) };
        let SortGradients { given, mut due, fit } = walk::visit(self.module(), sort);
        fit?;
        if let Some(path) = given.keys().next() {
            bail!("the model has no `{path}`");
        }
        self.ties.gather(self.backend(), &mut due)?;
        self.freezing.note_initial(|| walk::switches(self.module()));
        self.weights.map(|module| self.optimizer.step(learning_rate, module, due));
        self.copy_to_ties()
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

/// Moves the gradients that fit a trainable parameter from `given` to `due`.
struct SortGradients {
    given: Tensors<BurnTensor>,
    due: Tensors<BurnTensor>,
    fit: Result<()>,
}

impl Visit for SortGradients {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
        let Some((path, gradient)) = self.given.remove_entry(path) else { return };
        // Gradients that were accumulated before a parameter froze are dropped.
        if !param.is_require_grad() {
            return;
        }
        if let Err(misfit) = operands::same_layout(&BurnTensor::from(param.val()), &gradient) {
            self.fit = Err(misfit.context(format!("`{path}`")));
        } else {
            self.due.insert(path, gradient);
        }
    }
}

/// The weights are the record's tensors, and the child `optimizer` has a child for each parameter.
impl<M: Module> Persist for BurnModel<M> {
    fn save(&self) -> Result<Record> {
        let (module, slots) = (self.module(), walk::slots(self.module()));
        let is_frozen = |path: &str| slots.get(path).is_some_and(|slot| !slot.is_trainable);
        let record = weights::record(self, &walk::parameters(module), is_frozen)?;
        let record = record.with_child(OPTIMIZER, self.optimizer.save(self.backend(), &slots)?);
        self.freezing.save(record, walk::switches(module))
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        // A difference in the weights explains one in the optimizer, so it is reported first.
        self.weights.check_loadable(record)?;
        self.optimizer.check(&walk::slots(self.module()), record.child(OPTIMIZER)?)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.check_loadable(record)?;
        let changes = self.freezing.changes(record, &walk::switches(self.module()))?;
        let optimizer =
            self.optimizer.loaded(&walk::slots(self.module()), record.child(OPTIMIZER)?);
        self.optimizer = optimizer.context(|| "cannot load the optimizer")?;
        // Which places are tied depends on what trains, so that is settled after the weights.
        self.weights.load_weights(record.tensors())?;
        self.weights.map(|module| walk::switch(module, changes));
        self.find_ties()
    }
}

//! A module with its optimizer, as a [`Model`].
//!
//! Gradients travel by path, and are filed under Burn's ids only for the optimizer's step. Those ids
//! differ in each process, so a load gives the module the ids that the saved state uses.
//!
//! The places of a tied parameter share one id: their gradients are added up for the first place that
//! trains, and after each step its value is copied to the others.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn021::module::{AutodiffModule, Param, ParamId};
use burn021::optim::{GradientsParams, Optimizer};
use burn021::tensor::backend::AutodiffBackend;
use burn021::tensor::{Float, Tensor};
use firebox_core::internal::freezing::Freezing;
use firebox_core::internal::part::Part;
use firebox_core::internal::ties::Ties;
use firebox_core::internal::weights;
use firebox_core::{
    Backend, HostTensor, Model, Persist, Record, Result, Tensor as _, Tensors, Weights, bail,
    ensure, operands,
};

use crate::module::settle;
use crate::walk::{self, Visit};
use crate::{Burn, BurnModule, BurnTensor, optimizer};

const OPTIMIZER: &str = "optimizer";

type Inner<B> = BurnTensor<<B as AutodiffBackend>::InnerBackend>;

/// A Burn module with its optimizer, for a `Learner` to train.
///
/// A `Param` that is cloned into several fields is one parameter: their gradients add up, and they
/// stay equal.
///
/// ```
/// # use burn021 as burn;
/// use burn::tensor::backend::AutodiffBackend;
/// use burn::{nn::LinearConfig, optim::SgdConfig, prelude::*};
/// use firebox_burn021::BurnModel;
/// use firebox_core::{Model, Result, Weights};
///
/// fn descend<B: AutodiffBackend>(device: B::Device) -> Result<()> {
///     let linear = LinearConfig::new(2, 1).init::<B>(&device);
///     let mut model = BurnModel::new(linear, SgdConfig::new().init())?;
///     let bias = model.read_weights()?["bias"].to_scalar()?;
///
///     let loss = model.module().forward(Tensor::<B, 2>::zeros([1, 2], &device)).sum();
///     model.step(0.5, model.backward(loss)?)?;
///     assert!((model.read_weights()?["bias"].to_scalar()? - (bias - 0.5)).abs() < 1e-6);
///     Ok(())
/// }
/// # #[cfg(feature = "burn021-ndarray")]
/// descend::<burn::backend::Autodiff<burn::backend::NdArray>>(Default::default())?;
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct BurnModel<B: AutodiffBackend, M, O> {
    backend: Burn<B::InnerBackend>,
    /// `None` only while it is mapped. With a second owner, Burn could not update it in place.
    module: Option<M>,
    optimizer: O,
    ties: Ties,
    freezing: Freezing,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B>> BurnModel<B, M, O> {
    /// Wraps `module` and draws its initial weights, so seed the backend first.
    ///
    /// Fails unless the module has a parameter to train, and is on one device.
    pub fn new(module: M, optimizer: O) -> Result<Self> {
        let backend = Burn::new(&settle(&module)?);
        let can_train = walk::slots(&module).values().any(|slot| slot.is_trainable);
        ensure!(can_train, "no parameter of the module takes gradients");
        let (ties, freezing) = Default::default();
        let mut model = Self { backend, module: Some(module), optimizer, ties, freezing };
        // The layout changes the rounding, and a loaded tensor is contiguous.
        model.put(model.weights()?);
        // Burn draws each clone of a lazy parameter separately, so a difference needs no warning here.
        model.find_ties(false)?;
        Ok(model)
    }

    /// Changes the module in mid-run, as by `no_grad`. A checkpoint keeps what has been frozen or
    /// thawed. It cannot keep a change of the module's structure, which a resume must repeat first.
    pub fn map_module(&mut self, change: impl FnOnce(M) -> M) {
        self.map(change);
        // The next backward pass or step refuses clones that do not fit each other.
        let _ = self.find_ties(true);
    }

    fn map(&mut self, change: impl FnOnce(M) -> M) {
        self.module = self.module.take().map(change);
    }

    /// Replaces tensors, whatever their float type.
    fn put(&mut self, weights: Tensors<Inner<B>>) {
        let lifted = weights.into_iter().map(|(path, new)| (path, BurnTensor::from_inner(&new)));
        self.map(|module| walk::replace::<B, M>(module, lifted.collect()));
    }

    fn find_ties(&mut self, warns: bool) -> Result<()> {
        let mut slots = Vec::from_iter(walk::slots(self.module()));
        slots.retain(|(_, slot)| slot.is_trainable);
        slots.sort_by_key(|(_, slot)| slot.position);
        self.ties = Ties::of(slots.into_iter().map(|(path, slot)| (path, slot.id.val())));
        if !self.ties.is_empty() {
            let weights = self.weights()?;
            self.ties.check(&weights)?;
            if warns {
                self.ties.warn_of_differences(&weights, |tensor| self.backend.read(tensor))?;
            }
        }
        self.copy_to_ties()
    }

    fn copy_to_ties(&mut self) -> Result<()> {
        match self.ties.is_empty() {
            true => Ok(()),
            false => self.replace_weights(self.ties.copies(&self.weights()?)),
        }
    }

    /// Casts the parameters at the paths of `dtypes`.
    fn cast(&mut self, dtypes: &Tensors<firebox_core::DType>) -> Result<()> {
        if !dtypes.is_empty() {
            let mut weights = self.weights()?;
            weights.retain(|path, _| dtypes.contains_key(path));
            for (path, weight) in &mut weights {
                *weight = self.backend.cast(weight, dtypes[path])?;
            }
            self.put(weights);
        }
        Ok(())
    }

    /// Gives the module back.
    pub fn into_module(self) -> M {
        self.module().clone()
    }

    fn valid(&self) -> BurnModule<B::InnerBackend, M::InnerModule> {
        BurnModule { backend: self.backend.clone(), module: self.module().valid() }
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B>> Weights for BurnModel<B, M, O> {
    type Backend = Burn<B::InnerBackend>;
    type Module = M;

    fn backend(&self) -> &Self::Backend {
        &self.backend
    }

    #[expect(clippy::expect_used, reason = "only a caught panic leaves it empty")]
    fn module(&self) -> &M {
        self.module.as_ref().expect("the module was lost in an earlier panic")
    }

    fn weights(&self) -> Result<Tensors<Inner<B>>> {
        // BatchNorm holds its newest statistics back until `valid` is called.
        self.valid().weights()
    }

    fn replace_weights(&mut self, mut weights: Tensors<Inner<B>>) -> Result<()> {
        self.ties.spread(&mut weights);
        // This also publishes held-back statistics, which would later overwrite the new ones.
        operands::replacements(&self.weights()?, &weights)?;
        self.put(weights);
        Ok(())
    }

    fn load_weights(&mut self, weights: &Tensors<HostTensor>) -> Result<()> {
        let ties = self.ties.clone();
        weights::load(self, weights, &ties, |_| false)
    }

    fn parts(&self) -> Result<Tensors<Part>> {
        self.valid().parts()
    }
}

impl<B, M, O> Model for BurnModel<B, M, O>
where
    B: AutodiffBackend,
    M: AutodiffModule<B> + 'static,
    O: Optimizer<M, B> + 'static,
{
    type Loss = Tensor<B, 1>;
    type Eval = BurnModule<B::InnerBackend, M::InnerModule>;

    fn eval(&self) -> Self::Eval {
        self.valid()
    }

    fn trainable(&self) -> BTreeSet<String> {
        let slots = walk::slots(self.module()).into_iter();
        slots.filter(|(_, slot)| slot.is_trainable).map(|(path, _)| path).collect()
    }

    fn detach(&self, loss: &Tensor<B, 1>) -> Inner<B> {
        loss.clone().inner().into()
    }

    fn backward(&self, loss: Tensor<B, 1>) -> Result<Tensors<Inner<B>>> {
        let [len] = loss.dims();
        ensure!(len == 1, "the loss must be one number, not {len}: take their mean");
        // Burn has no other way to tell a loss without a history.
        let Ok(all) = catch_unwind(AssertUnwindSafe(|| loss.backward())) else {
            bail!("the backward pass panicked: does the loss depend on any trainable parameter?");
        };
        let mut gradients =
            walk::visit(self.module(), TakeGradients::<B> { all, by_path: [].into() });
        ensure!(
            !gradients.by_path.is_empty(),
            "the loss does not depend on any trainable parameter"
        );
        self.ties.gather(&self.backend, &mut gradients.by_path)?;
        Ok(gradients.by_path)
    }

    fn step(&mut self, learning_rate: f64, gradients: Tensors<Inner<B>>) -> Result<()> {
        let sort = SortGradients::<B> { given: gradients, due: Tensors::new(), fit: Ok(()) };
        let SortGradients { given, mut due, fit } = walk::visit(self.module(), sort);
        fit?;
        if let Some(path) = given.keys().next() {
            bail!("the model has no `{path}`");
        }
        self.ties.gather(&self.backend, &mut due)?;
        self.freezing.note_initial(|| walk::switches(self.module()));

        let (mut narrow, mut wide) = (Tensors::new(), Tensors::new());
        for (path, gradient) in &mut due {
            let dtype = optimizer::step_dtype(&self.backend, gradient.dtype());
            if dtype != gradient.dtype() {
                narrow.insert(path.clone(), gradient.dtype());
                wide.insert(path.clone(), dtype);
                *gradient = self.backend.cast(gradient, dtype)?;
            }
        }
        self.cast(&wide)?;
        let file = FileGradients::<B> { by_path: due, ..Default::default() };
        let FileGradients { by_id, earlier_clones, .. } = walk::visit(self.module(), file);
        let step = |module| self.optimizer.step(learning_rate, module, by_id);
        self.module = self.module.take().map(|module| hiding::<B, M>(module, earlier_clones, step));
        self.cast(&narrow)?;
        self.copy_to_ties()
    }

    fn hold_frozen(&mut self, is_frozen: &dyn Fn(&str) -> bool) -> Result<()> {
        let changes = self.freezing.hold(walk::switches(self.module()), is_frozen);
        self.map(|module| walk::switch::<B, M>(module, changes));
        self.find_ties(true)
    }
}

struct TakeGradients<B: AutodiffBackend> {
    all: B::Gradients,
    by_path: Tensors<Inner<B>>,
}

impl<B: AutodiffBackend> Visit<B> for TakeGradients<B> {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>) {
        if let Some(gradient) = param.grad_remove(&mut self.all) {
            self.by_path.insert(path.into(), gradient.into());
        }
    }
}

/// Moves the gradients that fit a trainable parameter from `given` to `due`.
struct SortGradients<B: AutodiffBackend> {
    given: Tensors<Inner<B>>,
    due: Tensors<Inner<B>>,
    fit: Result<()>,
}

impl<B: AutodiffBackend> Visit<B> for SortGradients<B> {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>) {
        let Some((path, gradient)) = self.given.remove_entry(path) else { return };
        // Gradients that were accumulated before a parameter froze are dropped.
        if !param.is_require_grad() {
            return;
        }
        match operands::same_layout(&Inner::<B>::from(param.val().inner()), &gradient) {
            Ok(()) => _ = self.due.insert(path, gradient),
            Err(misfit) => self.fit = Err(misfit.context(format!("`{path}`"))),
        }
    }
}

/// Moves the gradients from `by_path` to `by_id`, as Burn's optimizer takes them.
#[derive(Default)]
struct FileGradients<B: AutodiffBackend> {
    by_path: Tensors<Inner<B>>,
    by_id: GradientsParams,
    /// The places so far that have no gradient.
    idle: HashMap<ParamId, Vec<String>>,
    /// Places that Burn would update instead of a later one with the same id.
    earlier_clones: Tensors<ParamId>,
}

impl<B: AutodiffBackend> Visit<B> for FileGradients<B> {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>) {
        match self.by_path.remove(path).map(BurnTensor::into_tensor::<D, Float>) {
            Some(Ok(gradient)) => {
                self.by_id.register(param.id, gradient);
                let clones = self.idle.remove(&param.id).into_iter().flatten();
                self.earlier_clones.extend(clones.map(|path| (path, param.id)));
            }
            _ => self.idle.entry(param.id).or_default().push(path.into()),
        }
    }
}

/// Calls `change` on the module while the places in `hidden` have other ids.
fn hiding<B: AutodiffBackend, M: AutodiffModule<B>>(
    module: M,
    hidden: Tensors<ParamId>,
    change: impl FnOnce(M) -> M,
) -> M {
    if hidden.is_empty() {
        return change(module);
    }
    let other_ids = hidden.keys().map(|path| (path.clone(), ParamId::new())).collect();
    walk::rename::<B, M>(change(walk::rename::<B, M>(module, other_ids)), hidden)
}

/// The weights are the record's tensors. The child `optimizer` has Burn's own record of it, as
/// named MessagePack, with the id of each path.
impl<B, M, O> Persist for BurnModel<B, M, O>
where
    B: AutodiffBackend,
    M: AutodiffModule<B> + 'static,
    O: Optimizer<M, B> + 'static,
{
    fn save(&self) -> Result<Record> {
        let (valid, slots) = (self.valid(), walk::slots(self.module()));
        let is_frozen = |path: &str| slots.get(path).is_some_and(|slot| !slot.is_trainable);
        let record = weights::record(
            &self.backend,
            valid.weights()?,
            &walk::parameters(&valid.module),
            is_frozen,
        )?;
        let state = optimizer::save::<B, M, O>(&self.optimizer, &self.backend, &slots)?;
        self.freezing.save(record.with_child(OPTIMIZER, state), walk::switches(self.module()))
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        self.loaded_optimizer(record).map(drop)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let (optimizer, ids) = self.loaded_optimizer(record)?;
        let changes = self.freezing.changes(record, &walk::switches(self.module()))?;
        // Which places are tied depends on what trains, so that is settled after the weights.
        self.ties = Ties::default();
        self.load_weights(record.tensors())?;
        self.map(|module| walk::switch::<B, M>(walk::rename::<B, M>(module, ids), changes));
        self.optimizer = optimizer;
        self.find_ties(true)
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B>> BurnModel<B, M, O> {
    /// The optimizer with the state of `record`, and the ids that it knows the parameters by.
    fn loaded_optimizer(&self, record: &Record) -> Result<(O, Tensors<ParamId>)> {
        // A difference in the weights explains one in the optimizer, so it is reported first.
        operands::same_model(&self.weights()?, record.tensors())?;
        let slots = walk::slots(self.module());
        optimizer::load::<B, M, O>(&self.optimizer, &self.backend, &slots, record.child(OPTIMIZER)?)
    }
}

impl<B: AutodiffBackend, M: fmt::Debug, O> fmt::Debug for BurnModel<B, M, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BurnModel").field("module", &self.module).finish_non_exhaustive()
    }
}

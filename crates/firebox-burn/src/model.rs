//! A module with its optimizer, as a [`Model`].
//!
//! The *master* is the module whose weights are updated and saved. Under mixed precision, steps
//! compute on a copy of it instead (`half.rs`). Code here reads the master through `master` and
//! changes it through `master_mut`, which keep the two in step.
//!
//! Gradients travel by path, since Burn's ids differ in each process. The places of a tied parameter
//! share one id: their gradients are added up for the first place, and after each step its value is
//! copied to the others.

use std::collections::BTreeSet;

use burn::module::{Lora, Module, Param};
use burn::optim::ModuleOptimizer;
use burn::tensor::{FloatDType, Gradients, Tensor};
use firebox_core::internal::freezing::Freezing;
use firebox_core::internal::part::Part;
use firebox_core::internal::probe::{self, Outline};
use firebox_core::internal::ties::Ties;
use firebox_core::internal::weights;
use firebox_core::{
    Backend, Context, DType, HostTensor, Model, Persist, Record, Result, Tensors, Weights, bail,
    ensure, operands,
};

use crate::half::HalfCopy;
use crate::host::burn_dtype;
use crate::lora::{self, FrozenBase, SavedBase};
use crate::optimizer::Optimizer;
use crate::walk::{self, Visit};
use crate::{Burn, BurnModule, BurnTensor, batch_norm, parts};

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
    half: Option<HalfCopy<M>>,
    base: FrozenBase,
    has_stepped: bool,
}

impl<M: Module> BurnModel<M> {
    /// Wraps `module` and draws its initial weights, so seed the device first.
    ///
    /// Fails unless the module has a parameter to train, and is on one device.
    pub fn new(module: M, optimizer: impl Into<ModuleOptimizer>) -> Result<Self> {
        let weights = BurnModule::new(module)?;
        let slots = walk::slots(weights.module());
        let optimizer = Optimizer::new(optimizer.into(), weights.backend(), &slots);
        let (ties, freezing, half, base, has_stepped) = Default::default();
        let mut model = Self { weights, optimizer, ties, freezing, half, base, has_stepped };
        ensure!(
            !model.trainable().is_empty(),
            "no parameter of the module takes gradients: build it on `device.autodiff()`"
        );
        model.find_ties()?;
        Ok(model)
    }

    /// Adds Burn's LoRA adapters to the matrices that match `adapted`.
    ///
    /// The adapters train, and so do the parameters that match `trained`, which may be empty. All else
    /// is frozen. The patterns are those of a learner's `Group`, and `adapted` replaces any parameter
    /// group of `lora`. A rank of 0 leaves the model as it is.
    ///
    /// Checkpoints then leave the frozen weights out. They hold their hashes, so the program must load
    /// the same ones before it resumes. The adapters are drawn at once, so seed the device first.
    ///
    /// ```
    /// # #[cfg(feature = "flex")] {
    /// use burn::{module::Lora, nn::transformer::TransformerEncoderConfig, prelude::*};
    /// use firebox_core::Model;
    ///
    /// let encoder = TransformerEncoderConfig::new(8, 16, 2, 1).init(&Device::flex().autodiff());
    /// let model = firebox_burn::BurnModel::new(encoder, burn::optim::AdamConfig::new().init())?;
    /// let model = model.with_lora(Lora::new(2, 4.0), "*.query|*.value", "*.norm_2")?;
    /// assert!(model.trainable().contains("layers.0.mha.query.weight.lora.a"));
    /// assert_eq!(model.trainable().len(), 6);
    /// # }
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if a pattern matches nothing, if an adapted matrix is tied to another, or if the module
    /// has adapters already.
    pub fn with_lora(mut self, lora: Lora, adapted: &str, trained: &str) -> Result<Self> {
        if lora.rank == 0 {
            return Ok(self);
        }
        let base = lora::adapt(self.master_mut(), lora, adapted, trained);
        self.base = base.context(|| "cannot add LoRA")?;
        self.find_ties()?;
        Ok(self)
    }

    /// Changes the module in mid-run, as by `unfreeze`. A checkpoint keeps what has been frozen or
    /// thawed. It cannot keep a change of the module's structure, which a resume must repeat first.
    pub fn map_module(&mut self, change: impl FnOnce(M) -> M) {
        self.master_mut().map(change);
        self.base.forget_hashes(|_| true);
        // The next backward pass or step refuses clones that do not fit each other.
        let _ = self.find_ties();
    }

    /// Gives the module back.
    pub fn into_module(self) -> M {
        // Burn's records lack the statistics that BatchNorm holds back until this call.
        self.master().module().valid();
        self.weights.into_module()
    }

    /// The master, with the running statistics that its copy in half precision has changed.
    fn master(&self) -> &BurnModule<M> {
        self.half.iter().for_each(|half| half.carry_back(self.weights.module()));
        &self.weights
    }

    fn master_mut(&mut self) -> &mut BurnModule<M> {
        self.drop_half_copy();
        &mut self.weights
    }

    fn drop_half_copy(&mut self) {
        if let Some(half) = &mut self.half {
            half.carry_back(self.weights.module());
            half.forget();
        }
    }

    fn find_ties(&mut self) -> Result<()> {
        let slots = walk::slots(self.weights.module());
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
        if self.ties.is_empty() {
            return Ok(());
        }
        let copies = self.ties.copies(&self.weights()?);
        self.master_mut().replace_weights(copies)
    }
}

impl<M: Module> Weights for BurnModel<M> {
    type Backend = Burn;
    type Module = M;

    fn backend(&self) -> &Burn {
        self.weights.backend()
    }

    fn module(&self) -> &M {
        let master = self.weights.module();
        self.half.as_ref().map_or(master, |half| half.of(master))
    }

    fn weights(&self) -> Result<Tensors<BurnTensor>> {
        self.master().weights()
    }

    fn replace_weights(&mut self, mut weights: Tensors<BurnTensor>) -> Result<()> {
        self.ties.spread(&mut weights);
        self.base.forget_hashes(|path| weights.contains_key(path));
        self.master_mut().replace_weights(weights)
    }

    /// With [LoRA](Self::with_lora), `weights` may lack the frozen ones, as a checkpoint's do.
    fn load_weights(&mut self, weights: &Tensors<HostTensor>) -> Result<()> {
        let (ties, base) = (self.ties.clone(), self.base.paths.clone());
        weights::load(self, weights, &ties, |path| base.contains(path))
    }

    fn parts(&self) -> Result<Tensors<Part>> {
        self.weights.parts()
    }

    fn outline(&self) -> Outline {
        parts::outline(self.module())
    }
}

impl<M: Module> Model for BurnModel<M> {
    type Loss = Tensor<1>;
    type Eval = BurnModule<M>;

    fn eval(&self) -> BurnModule<M> {
        self.master().valid()
    }

    fn trainable(&self) -> BTreeSet<String> {
        let slots = walk::slots(self.weights.module()).into_iter();
        slots.filter(|(_, slot)| slot.is_trainable).map(|(path, _)| path).collect()
    }

    fn detach(&self, loss: &Tensor<1>) -> BurnTensor {
        loss.clone().into()
    }

    fn backward(&self, loss: Tensor<1>) -> Result<Tensors<BurnTensor>> {
        let [len] = loss.dims();
        ensure!(len == 1, "the loss must be one number, not {len}: take their mean");
        ensure!(loss.is_tracked(), "the loss does not depend on any trainable parameter");
        let mut all = loss.backward();
        probe::with_trace(|trace| trace.take_gradients(&mut all));
        let take = TakeGradients { all, by_path: Tensors::new() };
        let mut gradients = walk::visit(self.module(), take).by_path;
        self.ties.gather(self.backend(), &mut gradients)?;
        Ok(gradients)
    }

    fn backward_scaled(&self, loss: Tensor<1>, scale: f64) -> Result<Tensors<BurnTensor>> {
        self.backward(if scale == 1.0 { loss } else { loss.cast(FloatDType::F32) * scale })
    }

    fn step(&mut self, learning_rate: f64, gradients: Tensors<BurnTensor>) -> Result<()> {
        let sort = SortGradients { given: gradients, due: Tensors::new(), fit: Ok(()) };
        let SortGradients { given, mut due, fit } = walk::visit(self.weights.module(), sort);
        fit?;
        if let Some(path) = given.keys().next() {
            bail!("the model has no `{path}`");
        }
        self.ties.gather(self.backend(), &mut due)?;
        self.freezing.note_initial(|| walk::switches(self.weights.module()));
        self.base.forget_hashes(|path| due.contains_key(path));
        self.base.paths.retain(|path| !due.contains_key(path) && !self.ties.is_later(path));
        self.drop_half_copy();
        if !std::mem::replace(&mut self.has_stepped, true) {
            batch_norm::warn_of_idle(self.weights.module(), &due, self.backend())?;
        }
        self.weights.map(|module| self.optimizer.step(learning_rate, module, due));
        self.copy_to_ties()
    }

    fn hold_frozen(&mut self, is_frozen: &dyn Fn(&str) -> bool) -> Result<()> {
        let changes = self.freezing.hold(walk::switches(self.weights.module()), is_frozen);
        for (path, slot) in walk::slots(self.weights.module()) {
            if changes.get(&path) == Some(&false) {
                self.optimizer.forget(slot.id);
            }
        }
        self.master_mut().map(|module| walk::switch(module, changes));
        self.find_ties()
    }

    fn compute_in(&mut self, dtype: DType) -> Result<()> {
        let (backend, theirs) = (self.backend(), burn_dtype(dtype)?);
        let is_supported = theirs.is_float() && backend.device().supports_dtype(theirs);
        ensure!(is_supported, "{} cannot compute in {dtype}", backend.name());
        self.drop_half_copy();
        self.half = Some(HalfCopy::new(theirs.into()));
        Ok(())
    }

    fn check_decay_is_replaceable(&self, paths: &BTreeSet<String>) -> Result<()> {
        let found = self.optimizer.find_scaled_step(self.weights.module(), paths);
        found.map_or(Ok(()), |path| {
            bail!(
                "the optimizer's step of `{path}` depends on the size of the weights, so its decay \
                 cannot be replaced; set it with Burn's `ModuleOptimizer::with_group`"
            )
        })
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
        let (backend, module) = (self.backend(), self.master().module());
        let (slots, mut weights) = (walk::slots(module), self.weights()?);
        let base = self.base.take_from(&mut weights, backend)?;
        let is_frozen = |path: &str| slots.get(path).is_some_and(|slot| !slot.is_trainable);
        let record = weights::record(backend, weights, &walk::parameters(module), is_frozen)?;
        let record = record.with_child(OPTIMIZER, self.optimizer.save(backend, &slots)?);
        self.freezing.save(base.add_to(record)?, walk::switches(module))
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        let mut weights = self.weights()?;
        self.base.check(&SavedBase::of(record)?, &mut weights, self.backend())?;
        // A difference in the weights explains one in the optimizer, so it is reported first.
        operands::same_model(&weights, record.tensors())?;
        self.optimizer.check(&walk::slots(self.weights.module()), record.child(OPTIMIZER)?)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.check_loadable(record)?;
        let (module, base) = (self.weights.module(), SavedBase::of(record)?);
        let changes = self.freezing.changes(record, &walk::switches(module))?;
        let optimizer = self.optimizer.loaded(&walk::slots(module), record.child(OPTIMIZER)?);
        self.optimizer = optimizer.context(|| "cannot load the optimizer")?;
        self.base.paths.retain(|path| base.has(path));
        self.base.forget_hashes(|path| !base.has(path));
        // Which places are tied depends on what trains, so that is settled after the weights.
        weights::load(self.master_mut(), record.tensors(), &Ties::default(), |path| {
            base.has(path)
        })?;
        self.master_mut().map(|module| walk::switch(module, changes));
        self.find_ties()
    }
}

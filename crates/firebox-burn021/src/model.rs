use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn021::module::{AutodiffModule, Param};
use burn021::optim::{GradientsParams, Optimizer};
use burn021::record::{
    self, DoublePrecisionSettings, FullPrecisionSettings, NamedMpkBytesRecorder, Recorder,
};
use burn021::tensor::backend::AutodiffBackend;
use burn021::tensor::{DType, Element, Float, Tensor};
use firebox_core::{
    Backend, Context, HostTensor, Model, Persist, Record, Result, Tensors, Weights, bail, ensure,
    operands,
};

use crate::module::settle;
use crate::walk::{self, Visit};
use crate::{Burn, BurnModule, BurnTensor};

type Inner<B> = BurnTensor<<B as AutodiffBackend>::InnerBackend>;

/// A Burn module with its optimizer, for a `Learner` to train.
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
    /// Lent out while it is mapped: with a second owner, Burn could not update it in place.
    module: Option<M>,
    optimizer: O,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B>> BurnModel<B, M, O> {
    /// Wraps `module` and draws its initial weights, so seed the backend first.
    ///
    /// Fails unless the module has a parameter to train, and is on one device.
    pub fn new(module: M, optimizer: O) -> Result<Self> {
        let backend = Burn::new(&settle(&module)?);
        let can_train = walk::slots(&module).values().any(|slot| slot.is_trainable);
        ensure!(can_train, "no parameter of the module takes gradients");
        Ok(Self { backend, module: Some(module), optimizer })
    }

    /// Changes the module in mid-run, as by `no_grad`. A checkpoint keeps weights and optimizer
    /// state, but not which parameters are frozen: repeat the change after a resume.
    pub fn map_module(&mut self, change: impl FnOnce(M) -> M) {
        self.module = self.module.take().map(change);
    }

    /// Gives the module back.
    pub fn into_module(self) -> M {
        self.module().clone()
    }

    fn valid(&self) -> BurnModule<B::InnerBackend, M::InnerModule> {
        BurnModule { backend: self.backend.clone(), module: self.module().valid() }
    }

    /// The optimizer with the state of `record`, and the ids that it knows the parameters by.
    fn unpack(&self, record: &Record) -> Result<(O, Tensors<u64>)> {
        // The precision matters only in saving: each tensor names its type.
        let recorder = NamedMpkBytesRecorder::<FullPrecisionSettings>::new();
        let packed = record.tensor("state")?.bytes().to_vec();
        let state = Recorder::<B>::load(&recorder, packed, self.backend.device())
            .context(|| "the saved state is that of another optimizer")?;
        Ok((self.optimizer.clone().load_record(state), record.get("ids")?))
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

    fn replace_weights(&mut self, weights: Tensors<Inner<B>>) -> Result<()> {
        // This also publishes held-back statistics, which would later overwrite the new ones.
        operands::replacements(&self.weights()?, &weights)?;
        let lifted = weights.into_iter().map(|(path, new)| (path, BurnTensor::from_inner(&new)));
        self.map_module(|module| walk::replace::<B, M>(module, lifted.collect()));
        Ok(())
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
        let gradients = walk::visit(self.module(), TakeGradients::<B> { all, by_path: [].into() });
        ensure!(
            !gradients.by_path.is_empty(),
            "the loss does not depend on any trainable parameter"
        );
        Ok(gradients.by_path)
    }

    fn step(&mut self, learning_rate: f64, gradients: Tensors<Inner<B>>) -> Result<()> {
        let file =
            FileGradients::<B> { by_path: gradients, by_id: Default::default(), fit: Ok(()) };
        let FileGradients { by_path, by_id, fit } = walk::visit(self.module(), file);
        fit?;
        if let Some(path) = by_path.keys().next() {
            bail!("the model has no `{path}`");
        }
        let step = |module| self.optimizer.step(learning_rate, module, by_id);
        self.module = self.module.take().map(step);
        Ok(())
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

struct FileGradients<B: AutodiffBackend> {
    by_path: Tensors<Inner<B>>,
    by_id: GradientsParams,
    fit: Result<()>,
}

impl<B: AutodiffBackend> Visit<B> for FileGradients<B> {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>) {
        let Some(gradient) = self.by_path.remove(path) else { return };
        // Gradients that were accumulated before a parameter froze are dropped.
        if !param.is_require_grad() {
            return;
        }
        let weight = Inner::<B>::from(param.val().inner());
        if let Err(misfit) = operands::same_layout(&weight, &gradient) {
            self.fit = Err(misfit.context(format!("`{path}`")));
        } else if let Ok(gradient) = gradient.into_tensor::<D, Float>() {
            self.by_id.register(param.id, gradient);
        }
    }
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
        let slots = walk::slots(self.module()).into_iter();
        let ids = Tensors::from_iter(slots.map(|(path, slot)| (path, slot.id.val())));
        let state = self.optimizer.to_record();
        let save = move || Record::new().with_tensor("state", pack::<B>(state)?).with("ids", &ids);
        // Like the weights, state in main memory is left for a checkpoint's own thread to copy.
        let optimizer = if self.backend.is_cpu() { Record::deferred(save) } else { save()? };
        Ok(self.eval().save()?.with_child("optimizer", optimizer))
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let (optimizer, ids) = self.unpack(record.child("optimizer")?)?;
        self.load_weights(record.tensors())?;
        let ids = ids.into_iter().map(|(path, id)| (path, id.into()));
        self.map_module(|module| walk::rename::<B, M>(module, ids.collect()));
        self.optimizer = optimizer;
        Ok(())
    }
}

fn pack<B: AutodiffBackend>(state: impl record::Record<B>) -> Result<HostTensor> {
    let packed = match B::FloatElem::dtype() {
        DType::F64 => NamedMpkBytesRecorder::<DoublePrecisionSettings>::new().record(state, ()),
        _ => NamedMpkBytesRecorder::<FullPrecisionSettings>::new().record(state, ()),
    };
    packed.map(HostTensor::vector).context(|| "cannot save the optimizer")
}

impl<B: AutodiffBackend, M: fmt::Debug, O> fmt::Debug for BurnModel<B, M, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BurnModel").field("module", &self.module).finish_non_exhaustive()
    }
}

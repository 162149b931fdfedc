use burn::module::Module;
use firebox_core::internal::part::Part;
use firebox_core::internal::weights;
use firebox_core::{Persist, Record, Result, Tensors, Weights, bail, operands};

use crate::{Burn, BurnTensor, parts, walk};

/// A Burn module whose weights firebox can read, replace and save by path.
///
/// An evaluator gets one from `Learner::eval`. Make one yourself to load weights for inference.
#[derive(Debug)]
pub struct BurnModule<M> {
    backend: Burn,
    /// `None` only while it is mapped. With a second owner, Burn could not update it in place.
    module: Option<M>,
}

impl<M: Module> BurnModule<M> {
    /// Wraps `module` and draws its initial weights, so seed the device first.
    ///
    /// Fails unless the module has tensors, all on one device.
    pub fn new(module: M) -> Result<Self> {
        let backend = match &module.devices()[..] {
            [device] => Burn::new(device),
            [] => bail!("the module has no parameters"),
            devices => bail!("the module is spread over several devices: {devices:?}"),
        };
        // Burn draws a parameter at its first use, and the order of use must not matter. Nor may
        // the layout, which changes the rounding on flex: a loaded tensor is contiguous.
        let mut weights = walk::tensors(&module.valid());
        weights.values_mut().for_each(BurnTensor::make_contiguous);
        Ok(Self { backend, module: Some(walk::replace(module, weights)) })
    }

    /// Gives the module back.
    pub fn into_module(self) -> M {
        self.module().clone()
    }

    /// An independent copy in evaluation mode.
    pub(crate) fn valid(&self) -> Self {
        Self { backend: self.backend.clone(), module: Some(self.module().valid()) }
    }

    pub(crate) fn map(&mut self, change: impl FnOnce(M) -> M) {
        self.module = self.module.take().map(change);
    }
}

impl<M: Module> Weights for BurnModule<M> {
    type Backend = Burn;
    type Module = M;

    fn backend(&self) -> &Burn {
        &self.backend
    }

    #[expect(clippy::expect_used, reason = "only a caught panic leaves it empty")]
    fn module(&self) -> &M {
        self.module.as_ref().expect("the module was lost in an earlier panic")
    }

    fn weights(&self) -> Result<Tensors<BurnTensor>> {
        // BatchNorm holds its newest statistics back until `valid` is called.
        Ok(walk::tensors(&self.module().valid()))
    }

    fn replace_weights(&mut self, weights: Tensors<BurnTensor>) -> Result<()> {
        // This also publishes held-back statistics, which would later overwrite the new ones.
        operands::replacements(&self.weights()?, &weights)?;
        self.map(|module| walk::replace(module, weights));
        Ok(())
    }

    fn parts(&self) -> Result<Tensors<Part>> {
        Ok(parts::of(self.module()))
    }
}

impl<M: Module> Persist for BurnModule<M> {
    fn save(&self) -> Result<Record> {
        weights::record(&self.backend, self.weights()?, &walk::parameters(self.module()), |_| false)
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        operands::same_model(&self.weights()?, record.tensors())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.load_weights(record.tensors())
    }
}

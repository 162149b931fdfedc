use burn021::module::Module;
use burn021::tensor::backend::Backend;
use firebox_core::internal::part::Part;
use firebox_core::internal::weights;
use firebox_core::{Persist, Record, Result, Tensors, Weights, bail, operands};

use crate::{Burn, BurnTensor, parts, walk};

/// A Burn module whose weights firebox can read, replace and save by path.
///
/// An evaluator gets one from `Learner::eval`. Make one yourself to load weights for inference, on
/// a backend without autodiff.
#[derive(Debug)]
pub struct BurnModule<B: Backend, M> {
    pub(crate) backend: Burn<B>,
    pub(crate) module: M,
}

impl<B: Backend, M: Module<B>> BurnModule<B, M> {
    /// Wraps `module` and draws its initial weights, so seed the backend first.
    ///
    /// Fails unless the module has tensors, all on one device.
    pub fn new(module: M) -> Result<Self> {
        Ok(Self { backend: Burn::new(&settle(&module)?), module })
    }

    /// Gives the module back.
    pub fn into_module(self) -> M {
        self.module
    }
}

/// Draws the module's initial weights, and returns its device.
pub(crate) fn settle<B: Backend>(module: &impl Module<B>) -> Result<B::Device> {
    // Burn draws a parameter at its first use, and the order of use must not matter.
    walk::slots(module);
    match &module.devices()[..] {
        [device] => Ok(device.clone()),
        [] => bail!("the module has no parameters"),
        devices => bail!("the module is spread over several devices: {devices:?}"),
    }
}

impl<B: Backend, M: Module<B>> Weights for BurnModule<B, M> {
    type Backend = Burn<B>;
    type Module = M;

    fn backend(&self) -> &Burn<B> {
        &self.backend
    }

    fn module(&self) -> &M {
        &self.module
    }

    fn weights(&self) -> Result<Tensors<BurnTensor<B>>> {
        Ok(walk::tensors(&self.module))
    }

    fn replace_weights(&mut self, weights: Tensors<BurnTensor<B>>) -> Result<()> {
        operands::replacements(&self.weights()?, &weights)?;
        self.module = walk::replace(self.module.clone(), weights);
        Ok(())
    }

    fn parts(&self) -> Result<Tensors<Part>> {
        Ok(parts::of(&self.module))
    }
}

impl<B: Backend, M: Module<B>> Persist for BurnModule<B, M> {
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

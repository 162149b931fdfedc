use firebox_core::internal::late;
use firebox_core::{Backend, Model, Persist, Record, Result, Role, Tensors, ensure};

use crate::Schedule;
use crate::accumulator::widened;

/// An exponential moving average of a model's trainable parameters, in `f32` or wider.
pub(crate) struct Average<B: Backend> {
    backend: B,
    decay: Box<dyn Schedule>,
    parameters: Tensors<B::Tensor>,
}

impl<B: Backend> Average<B> {
    pub(crate) fn new(backend: B, decay: Box<dyn Schedule>) -> Self {
        Self { backend, decay, parameters: Tensors::new() }
    }

    /// Empty before the first update.
    pub(crate) fn parameters(&self) -> &Tensors<B::Tensor> {
        &self.parameters
    }

    /// The decay for `update`. It is a separate call so that a bad value is refused before the
    /// model changes.
    pub(crate) fn decay(&mut self, update: u64) -> Result<f64> {
        let decay = self.decay.at(update)?;
        ensure!(
            (0.0..=1.0).contains(&decay),
            "the decay of the weights' average must be from 0 to 1, not {decay}"
        );
        Ok(decay)
    }

    pub(crate) fn update(&mut self, model: &impl Model<Backend = B>, decay: f64) -> Result<()> {
        let trainable = model.trainable();
        let mut parameters = model.weights()?;
        // A parameter that has been frozen since stays in the average, which goes on toward it.
        parameters.retain(|path, _| trainable.contains(path) || self.parameters.contains_key(path));
        for (path, new) in parameters {
            let (backend, new) = (&self.backend, widened(&self.backend, &new)?);
            let mixed = match self.parameters.get(&path) {
                Some(old) => backend.axpby(decay, &widened(backend, old)?, 1.0 - decay, &new)?,
                None => new,
            };
            self.parameters.insert(path, mixed);
        }
        Ok(())
    }
}

impl<B: Backend> Persist for Average<B> {
    fn save(&self) -> Result<Record> {
        let parameters = late::read(&self.backend, self.parameters.clone())?;
        Ok(Record::new().with_role(Role::Average).with_tensors(parameters).shared())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.parameters = self.backend.upload_named(record.tensors())?;
        Ok(())
    }
}

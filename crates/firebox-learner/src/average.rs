use firebox_core::{Backend, Model, Persist, Record, Result, Tensors, Weights, ensure};

/// An exponential moving average of a model's trainable parameters.
#[derive(Debug)]
pub struct WeightAverage<B: Backend> {
    backend: B,
    decay: f64,
    average: Tensors<B::Tensor>,
}

impl<B: Backend> WeightAverage<B> {
    /// An average that keeps `decay` of itself at each update. Fails unless that is in `[0, 1)`.
    pub fn new(backend: B, decay: f64) -> Result<Self> {
        ensure!(
            (0.0..1.0).contains(&decay),
            "the decay must be 0 or more and below 1, not {decay}"
        );
        Ok(Self { backend, decay, average: Tensors::new() })
    }

    /// Moves the average toward the model. The first update takes the parameters as they are.
    pub fn update(&mut self, model: &impl Model<Backend = B>) -> Result<()> {
        let trainable = model.trainable();
        for (path, new) in model.weights()?.into_iter().filter(|(path, _)| trainable.contains(path))
        {
            let mixed = match self.average.get(&path) {
                Some(old) => self.backend.axpby(self.decay, old, 1.0 - self.decay, &new)?,
                None => new,
            };
            self.average.insert(path, mixed);
        }
        Ok(())
    }

    /// An evaluation copy of `model` with the averaged parameters and the model's own buffers.
    pub fn eval<M: Model<Backend = B>>(&self, model: &M) -> Result<M::Eval> {
        let mut copy = model.eval();
        copy.replace_weights(self.average.clone())?;
        Ok(copy)
    }
}

impl<B: Backend> Persist for WeightAverage<B> {
    fn save(&self) -> Result<Record> {
        Ok(Record::new().with_tensors(self.backend.read_named(self.average.clone())?).shared())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.average = self.backend.upload_named(record.tensors())?;
        Ok(())
    }
}

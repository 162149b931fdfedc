//! The smallest model: named numbers, trained by plain SGD. It gives its tensors no roles.
#![allow(dead_code, reason = "each test program uses a part")]

use std::collections::BTreeSet;

use firebox::{DType, Host, HostTensor, Model, Persist, Record, Result, Tensors, Weights};

#[derive(Clone, Debug)]
pub(crate) struct Numbers {
    host: Host,
    weights: Tensors<HostTensor>,
}

impl Numbers {
    /// One weight, `w`.
    pub(crate) fn new(dtype: DType, value: f64) -> Self {
        let weight = HostTensor::from_f64s(dtype, [1], &[value]).unwrap();
        Self { host: Host::new(), weights: [("w".into(), weight)].into() }
    }

    pub(crate) fn value(&self) -> f64 {
        self.weights["w"].to_scalar().unwrap()
    }
}

impl Weights for Numbers {
    type Backend = Host;
    type Module = Self;

    fn backend(&self) -> &Host {
        &self.host
    }

    fn module(&self) -> &Self {
        self
    }

    fn weights(&self) -> Result<Tensors<HostTensor>> {
        Ok(self.weights.clone())
    }

    fn replace_weights(&mut self, mut weights: Tensors<HostTensor>) -> Result<()> {
        firebox::operands::replacements(&self.weights, &weights)?;
        self.weights.append(&mut weights);
        Ok(())
    }
}

/// A loss is its own gradient.
impl Model for Numbers {
    type Loss = f64;
    type Eval = Self;

    fn eval(&self) -> Self {
        self.clone()
    }

    fn trainable(&self) -> BTreeSet<String> {
        self.weights.keys().cloned().collect()
    }

    fn detach(&self, loss: &f64) -> HostTensor {
        (*loss).into()
    }

    fn backward(&self, gradient: f64) -> Result<Tensors<HostTensor>> {
        Ok(Self::new(self.weights["w"].dtype(), gradient).weights)
    }

    fn step(&mut self, rate: f64, gradients: Tensors<HostTensor>) -> Result<()> {
        firebox::operands::replacements(&self.weights, &gradients)?;
        for gradient in gradients.values() {
            *self = Self::new(gradient.dtype(), self.value() - rate * gradient.to_scalar()?);
        }
        Ok(())
    }
}

impl Persist for Numbers {
    fn save(&self) -> Result<Record> {
        Ok(Record::new().with_tensors(self.weights.clone()))
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.load_weights(record.tensors())
    }
}

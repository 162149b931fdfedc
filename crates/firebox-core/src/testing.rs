//! A tiny [`Model`] on the [`Host`] backend, for tests that should not wait for a tensor library.

use std::collections::BTreeSet;

use crate::internal::part::Part;
use crate::{
    DType, Host, HostTensor, Model, Persist, Record, Result, Role, Tensors, Weights, operands,
};

const SLOPE: &str = "slope";
const INTERCEPT: &str = "intercept";
const UPDATES: &str = "updates";

/// The line `y = slope * x + intercept`, with a buffer `updates` that counts optimizer steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    weights: Tensors<f64>,
}

/// A loss with its gradients.
#[derive(Clone, Debug)]
pub struct LineLoss {
    value: f64,
    gradients: Tensors<f64>,
}

impl Line {
    /// The line's value at `x`.
    pub fn forward(&self, x: f64) -> f64 {
        self.weights[SLOPE] * x + self.weights[INTERCEPT]
    }

    /// The mean squared error over points `(x, y)`.
    pub fn loss(&self, points: &[(f64, f64)]) -> LineLoss {
        let mean = |term: fn(f64, f64) -> f64| {
            let terms = points.iter().map(|&(x, y)| term(x, self.forward(x) - y));
            terms.sum::<f64>() / points.len() as f64
        };
        let gradients = [
            (SLOPE.into(), mean(|x, error| 2.0 * error * x)),
            (INTERCEPT.into(), mean(|_, error| 2.0 * error)),
        ];
        LineLoss { value: mean(|_, error| error * error), gradients: gradients.into() }
    }
}

impl LineLoss {
    /// The loss as a number.
    pub fn value(&self) -> f64 {
        self.value
    }
}

impl From<LineLoss> for HostTensor {
    fn from(loss: LineLoss) -> Self {
        vec![loss.value].into()
    }
}

/// A [`Line`] trained by SGD with a momentum of one half.
#[derive(Clone, Debug)]
pub struct LineModel {
    backend: Host,
    line: Line,
    velocities: Tensors<f64>,
    frozen: BTreeSet<String>,
}

impl LineModel {
    /// A model that starts from the given line.
    pub fn new(backend: Host, slope: f64, intercept: f64) -> Self {
        let weights = [(SLOPE.into(), slope), (INTERCEPT.into(), intercept), (UPDATES.into(), 0.0)];
        let (velocities, frozen) = Default::default();
        Self { backend, line: Line { weights: weights.into() }, velocities, frozen }
    }
}

fn to_tensors(numbers: &Tensors<f64>) -> Tensors<HostTensor> {
    numbers.iter().map(|(path, &number)| (path.clone(), vec![number].into())).collect()
}

impl Weights for LineModel {
    type Backend = Host;
    type Module = Line;

    fn backend(&self) -> &Host {
        &self.backend
    }

    fn module(&self) -> &Line {
        &self.line
    }

    fn weights(&self) -> Result<Tensors<HostTensor>> {
        Ok(to_tensors(&self.line.weights))
    }

    fn parts(&self) -> Result<Tensors<Part>> {
        let part = |path: &String| {
            let (plain_path, first_place) = (path.clone(), path.clone());
            Part { plain_path, first_place, is_buffer: path == UPDATES, ..Part::default() }
        };
        Ok(self.line.weights.keys().map(|path| (path.clone(), part(path))).collect())
    }

    fn replace_weights(&mut self, weights: Tensors<HostTensor>) -> Result<()> {
        operands::replacements(&self.weights()?, &weights)?;
        for (path, tensor) in weights {
            self.line.weights.insert(path, tensor.to_scalar()?);
        }
        Ok(())
    }
}

impl Model for LineModel {
    type Loss = LineLoss;
    type Eval = Self;

    fn eval(&self) -> Self {
        self.clone()
    }

    fn trainable(&self) -> BTreeSet<String> {
        &BTreeSet::from([SLOPE.into(), INTERCEPT.into()]) - &self.frozen
    }

    fn detach(&self, loss: &LineLoss) -> HostTensor {
        vec![loss.value].into()
    }

    fn backward(&self, loss: LineLoss) -> Result<Tensors<HostTensor>> {
        self.backward_scaled(loss, 1.0)
    }

    fn backward_scaled(&self, mut loss: LineLoss, scale: f64) -> Result<Tensors<HostTensor>> {
        loss.gradients.retain(|path, _| !self.frozen.contains(path));
        loss.gradients.values_mut().for_each(|gradient| *gradient *= scale);
        Ok(to_tensors(&loss.gradients))
    }

    fn hold_frozen(&mut self, is_frozen: &dyn Fn(&str) -> bool) -> Result<()> {
        self.frozen =
            [SLOPE, INTERCEPT].into_iter().filter(|p| is_frozen(p)).map(Into::into).collect();
        Ok(())
    }

    /// The line goes on computing in `f64`.
    fn compute_in(&mut self, _: DType) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, learning_rate: f64, gradients: Tensors<HostTensor>) -> Result<()> {
        operands::replacements(&self.weights()?, &gradients)?;
        for (path, gradient) in gradients {
            let velocity = self.velocities.entry(path.clone()).or_default();
            *velocity = 0.5 * *velocity + gradient.to_scalar()?;
            *self.line.weights.entry(path).or_default() -= learning_rate * *velocity;
        }
        *self.line.weights.entry(UPDATES.into()).or_default() += 1.0;
        Ok(())
    }
}

impl Persist for LineModel {
    fn save(&self) -> Result<Record> {
        let weights = Record::new().with_role(Role::Weight).with_tensors(self.read_weights()?);
        weights.with_role_of(UPDATES, Role::Buffer).with("velocities", &self.velocities)
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        operands::same_model(&self.weights()?, record.tensors())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.load_weights(record.tensors())?;
        self.velocities = record.get("velocities")?;
        Ok(())
    }
}

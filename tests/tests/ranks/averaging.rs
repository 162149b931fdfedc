//! How gradients are averaged, on a model whose gradients the test dictates.

use std::collections::BTreeSet;

use firebox::dist::Communicator;
use firebox::handlers::RateFinder;
use firebox::{
    DType, Host, HostTensor, Learner, Model, Persist, Record, Result, Tensors, Weights, operands,
};

use crate::launch::{fails, passes};

/// Its loss is its gradients, and its optimizer only remembers them.
#[derive(Clone)]
struct Puppet {
    backend: Host,
    weights: Tensors<HostTensor>,
    frozen: &'static str,
    stepped_with: Tensors<HostTensor>,
}

impl Weights for Puppet {
    type Backend = Host;
    type Module = ();

    fn backend(&self) -> &Host {
        &self.backend
    }

    fn module(&self) -> &() {
        &()
    }

    fn weights(&self) -> Result<Tensors<HostTensor>> {
        Ok(self.weights.clone())
    }

    fn replace_weights(&mut self, weights: Tensors<HostTensor>) -> Result<()> {
        operands::replacements(&self.weights, &weights)?;
        self.weights.extend(weights);
        Ok(())
    }
}

impl Model for Puppet {
    type Loss = Tensors<HostTensor>;
    type Eval = Self;

    fn eval(&self) -> Self {
        self.clone()
    }

    fn trainable(&self) -> BTreeSet<String> {
        self.weights.keys().filter(|path| *path != self.frozen).cloned().collect()
    }

    fn detach(&self, _: &Self::Loss) -> HostTensor {
        0.0.into()
    }

    fn backward(&self, loss: Self::Loss) -> Result<Tensors<HostTensor>> {
        Ok(loss)
    }

    fn step(&mut self, _: f64, gradients: Tensors<HostTensor>) -> Result<()> {
        self.stepped_with = gradients;
        Ok(())
    }
}

impl Persist for Puppet {
    fn save(&self) -> Result<Record> {
        Ok(Record::new())
    }

    fn load(&mut self, _: &Record) -> Result<()> {
        Ok(())
    }
}

fn tensors<const N: usize>(named: [(&str, HostTensor); N]) -> Tensors<HostTensor> {
    named.map(|(path, tensor)| (path.into(), tensor)).into()
}

fn joined(
    ours: &Communicator,
    weights: Tensors<HostTensor>,
    frozen: &'static str,
) -> Result<Learner<Puppet>> {
    let model = Puppet { backend: Host::new(), weights, frozen, stepped_with: Tensors::new() };
    let mut learner = Learner::new(model, 0.1);
    learner.join(ours.clone())?;
    Ok(learner)
}

fn mean_of(
    learner: &mut Learner<Puppet>,
    gradients: Tensors<HostTensor>,
    samples: usize,
) -> Result<Tensors<HostTensor>> {
    learner.set_batch_weight(samples);
    learner.optimize(gradients)?;
    Ok(learner.model().stepped_with.clone())
}

#[test]
fn a_gradient_that_some_ranks_lack_counts_as_zero_and_one_that_all_lack_stays_absent() {
    passes(&[2], |ours| {
        let all = |value: f32| HostTensor::from(vec![value; 2]);
        let weights = tensors([("a", all(0.0)), ("both", all(0.0)), ("none", all(0.0))]);
        let mut learner = joined(&ours, weights, "")?;
        let own = match ours.rank() {
            0 => tensors([("both", all(1.0))]),
            _ => tensors([("a", all(8.0)), ("both", all(5.0))]),
        };
        let mean = mean_of(&mut learner, own.clone(), [3, 1][ours.rank()])?;
        assert_eq!(mean, tensors([("a", all(2.0)), ("both", all(2.0))]));
        assert_eq!(mean_of(&mut learner, own, 0)?, Tensors::new());
        Ok(())
    });
}

#[test]
fn each_float_type_keeps_its_type_and_its_precision() {
    passes(&[3], |ours| {
        let scaled = |factor: f64| -> Result<_> {
            let of = |dtype, value: f64| HostTensor::from_f64s(dtype, [1, 1], &[factor * value]);
            Ok(tensors([
                ("a", of(DType::F64, 1.0 + 0.5_f64.powi(40))?),
                // Weighted, this is past the largest f16.
                ("b", of(DType::F16, 1024.0)?),
                ("c", of(DType::BF16, 0.5)?),
                ("d", of(DType::F32, 3.0)?),
                ("empty", HostTensor::vector(Vec::<f32>::new())),
            ]))
        };
        let mut learner = joined(&ours, scaled(0.0)?, "")?;
        assert_eq!(mean_of(&mut learner, scaled(ours.rank() as f64 + 1.0)?, 128)?, scaled(2.0)?);
        Ok(())
    });
}

#[test]
fn a_model_of_several_buckets_is_averaged_whole() {
    passes(&[2], |ours| {
        let filled = |value: f32| {
            let (small, large) = (vec![value; 3], vec![value; 4 << 20]);
            tensors([("a", small.clone().into()), ("b", large.into()), ("c", small.into())])
        };
        let mut learner = joined(&ours, filled(0.0), "")?;
        assert!(mean_of(&mut learner, filled([1.0, 3.0][ours.rank()]), 1)? == filled(2.0));
        Ok(())
    });
}

#[test]
fn ranks_that_train_different_parameters_of_one_size_get_no_sum() {
    fails(2, "the ranks are in different collectives", |ours| {
        let (trained, frozen) = [("a", "b"), ("b", "a")][ours.rank()];
        let weights = tensors([("a", 0.0.into()), ("b", 0.0.into())]);
        let mean =
            mean_of(&mut joined(&ours, weights, frozen)?, tensors([(trained, 1.0.into())]), 1)?;
        panic!("got {mean:?}");
    });
}

#[test]
fn a_trial_of_rates_that_cannot_begin_on_one_rank_ends_on_all() {
    fails(2, "rank 1 failed: the trial of rates failed: this rank's model is not", |ours| {
        let weights = tensors([("a", vec![0.0; 1 + ours.rank()].into())]);
        let mut learner = joined(&Communicator::lone(), weights, "")?;
        let finder = RateFinder::new().with_communicator(ours.clone());
        let error = finder.run(&mut learner, [0], |_, _| Tensors::new()).unwrap_err();
        if ours.rank() == 1 { Ok(()) } else { Err(error) }
    });
}

#[test]
fn ranks_with_different_models_are_refused() {
    fails(2, "this rank's model is not that of rank 0", |ours| {
        joined(&ours, tensors([("a", vec![0.0; 1 + ours.rank()].into())]), "").map(drop)
    });
}

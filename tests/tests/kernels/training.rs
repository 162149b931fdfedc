//! Kernels, `recompute` and `fused_adamw` under a learner, across a resume.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig};
use burn::nn::{Embedding, EmbeddingConfig};
use burn::optim::AdamWConfig;
use burn::prelude::*;
use firebox::burn::{BurnModel, fused_adamw};
use firebox::handlers::trainer;
use firebox::kernels::{AttentionMask, Fast, FastAttention, FastLoss, project, recompute};
use firebox::prelude::*;
use firebox::{HostTensor, Result, Tensors};
use tempfile::tempdir;

use crate::support::{device, turn};

#[derive(Module, Debug)]
struct Net {
    table: Embedding,
    encoder: TransformerEncoder,
}

impl Net {
    fn new() -> Self {
        device().seed(0);
        Self {
            table: EmbeddingConfig::new(7, 8).init(&device()),
            encoder: TransformerEncoderConfig::new(8, 16, 2, 2).init(&device()),
        }
    }

    /// On sequences that count up from `starts`.
    fn loss(&self, starts: &[i32]) -> Tensor<1> {
        let ids = |from: i32| {
            let ids =
                starts.iter().flat_map(|start| (from..from + 5).map(move |i| (start + i) % 7));
            Tensor::<2, Int>::from_data(
                TensorData::new(ids.collect(), [starts.len(), 5]),
                &device(),
            )
        };
        let x = self.encoder.layers.iter().fold(self.table.fast(ids(0)), |x, layer| {
            recompute(layer, x, |layer, x| layer.fast(x, &AttentionMask::new().causal()))
        });
        let logits = project(x, self.table.weight.val().transpose(), None);
        CrossEntropyLossConfig::new()
            .init(&device())
            .fast(logits.flatten(0, 1), ids(1).flatten(0, 1))
    }
}

fn learner() -> Result<Learner<BurnModel<Net>>> {
    let model = BurnModel::new(Net::new(), fused_adamw(&AdamWConfig::new()))?;
    Ok(Learner::new(model, 0.01).accumulate(2).clip_norm(0.5).average(0.9))
}

fn batches() -> Loader<i32, Vec<i32>> {
    Loader::new(Vec::from_iter(0..24), 4).shuffle()
}

fn average(learner: &Learner<BurnModel<Net>>) -> Result<Tensors<HostTensor>> {
    learner.averaged()?.read_weights()
}

#[test]
fn a_run_that_is_stopped_in_mid_group_ends_with_the_same_bits() -> Result<()> {
    let _turn = turn();
    let run = |folder: &std::path::Path, stop_after: u64| {
        let mut engine = trainer(learner()?, |cx, starts: &Vec<i32>| {
            Ok(cx.user.optimize(cx.user.module().loss(starts))?)
        })?;
        engine.attach(Checkpoint::in_dir(folder))?;
        engine.on(ITERATION_COMPLETED.once(stop_after), |cx| {
            cx.interrupt();
            Ok(())
        })?;
        let outcome = engine.run(batches(), Limit::epochs(2))?;
        Ok::<_, firebox::Error>((outcome, average(engine.user())?))
    };
    let (broken, unbroken) = (tempdir()?, tempdir()?);
    assert_eq!(run(broken.path(), 7)?.0, Outcome::Interrupted);
    assert_eq!(run(broken.path(), 99)?, run(unbroken.path(), 99)?);
    Ok(())
}

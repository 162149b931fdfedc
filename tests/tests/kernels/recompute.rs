use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use burn::module::{Lora, Param};
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use firebox::kernels::{Fast, fallbacks, recompute};
use firebox_tests::warnings;

use crate::support::{Case, assert_close, device, for_all, size, turn};

#[derive(Module, Debug)]
struct Block {
    linear: Linear,
    norm: BatchNorm,
    dropout: Dropout,
    unused: Param<Tensor<1>>,
}

impl Block {
    fn new(dropout: f64, device: &Device) -> Self {
        Self {
            linear: LinearConfig::new(6, 6).init(device),
            norm: BatchNormConfig::new(6).with_epsilon(0.1).init(device),
            dropout: DropoutConfig::new(dropout).init(),
            unused: Param::from_tensor(Tensor::ones([2], device)),
        }
    }

    /// With a kernel's dropout, and Burn's.
    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        let y = self.norm.fast(self.dropout.fast(self.linear.fast(x.clone())));
        self.dropout.forward(self.linear.forward(y).tanh()) + x
    }
}

/// The last block runs twice, and the first one's statistics join the output.
fn stack(
    blocks: &[Block],
    x: Tensor<2>,
    run: impl Fn(&Block, Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let y = [&blocks[0], &blocks[1], &blocks[1]].into_iter().fold(x, |x, block| run(block, x));
    y + blocks[0].valid().norm.running_mean.value().unsqueeze()
}

#[test]
fn outputs_and_gradients_are_those_of_the_plain_call() {
    for_all(30, size(9), |rows, case| {
        let blocks = vec![Block::new(0.0, &device()), Block::new(0.0, &device())];
        case.check(
            &blocks,
            [rows, 6],
            |blocks, x| stack(blocks, x, |block, x| recompute(block, x, Block::forward)),
            |blocks, x| stack(blocks, x, Block::forward),
        );
    });
}

#[test]
fn adapters_get_their_gradients() {
    let _turn = turn();
    let block = Block::new(0.0, &device()).apply_lora(Lora::new(2, 4.0));
    let results = Case::PLAIN.check(
        &block,
        [5, 6],
        |block, x| recompute(block, x, Block::forward),
        Block::forward,
    );
    assert_eq!(results.len(), 4, "the output, and gradients of the input and of two factors");
}

/// The output is the input times a mask, so the gradient of its sum is the output.
#[test]
fn the_second_run_has_the_same_masks_and_the_next_step_has_new_ones() {
    let _turn = turn();
    for device in [device(), device().gradient_checkpointing()] {
        let step = || {
            let ones = Tensor::<1>::ones([200], &device).require_grad();
            let (dropout, twice) = (DropoutConfig::new(0.5).init(), |dropout: &Dropout, x| {
                dropout.fast(dropout.forward(x))
            });
            let y = recompute(&dropout, recompute(&dropout, ones.clone(), twice), twice);
            assert_eq!(ones.grad(&y.clone().sum().backward()).unwrap().into_data(), y.to_data());
            y.into_data()
        };
        device.seed(0);
        let ((first, second), said) = warnings::during(|| (step(), step()));
        device.seed(0);
        assert!(step() == first && first != second && said.is_empty(), "{said:?}");
    }
}

#[test]
fn the_backward_pass_runs_the_block_again_and_moves_no_statistics() {
    let (_turn, device) = (turn(), device());
    let (block, runs) = (Block::new(0.5, &device), Arc::new(AtomicU32::new(0)));
    let counter = Arc::clone(&runs);
    let y = recompute(
        &block,
        Tensor::random([4, 6], Distribution::Default, &device),
        move |block, x| {
            counter.fetch_add(1, Ordering::Relaxed);
            block.forward(x)
        },
    );
    let means = || block.valid().norm.running_mean.value().into_data();
    let before = (runs.load(Ordering::Relaxed), means());
    y.sum().backward();
    assert_eq!((before.0, runs.load(Ordering::Relaxed), means()), (1, 2, before.1));
}

#[test]
fn a_parameter_outside_the_block_still_gets_its_gradient() {
    let _turn = turn();
    let blocks = vec![Block::new(0.0, &device()), Block::new(0.0, &device())];
    let [ours, plain] = [true, false].map(|recomputes| {
        Case::PLAIN.run(&blocks, [5, 6], |blocks, x| {
            stack(blocks, x, |block, x| {
                let outside = blocks[0].unused.val();
                let forward =
                    move |block: &Block, x| block.forward(x) * outside.clone().sum().unsqueeze();
                if recomputes { recompute(block, x, forward) } else { forward(block, x) }
            })
        })
    });
    assert_close(&ours, &plain);
    assert!(
        fallbacks()
            .iter()
            .any(|f| f.layer == "recompute" && f.reason.contains("part of the block"))
    );
}

#[test]
fn a_block_that_does_not_repeat_is_warned_of() {
    let (_turn, device, runs) = (turn(), device(), AtomicU32::new(1));
    let y = recompute(
        &Block::new(0.0, &device),
        Tensor::<2>::ones([4, 6], &device),
        move |block, x| block.forward(x) * runs.fetch_add(1, Ordering::Relaxed),
    );
    let (_, said) = warnings::during(|| y.sum().backward());
    assert!(said.len() == 1 && said[0].contains("its gradients are wrong"), "{said:?}");
}

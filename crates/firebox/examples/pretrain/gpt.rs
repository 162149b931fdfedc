use burn::nn::attention::{MultiHeadAttention, MultiHeadAttentionConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use firebox::data::Packed;
use firebox::kernels::{AttentionMask, Fast, FastAttention, FastLoss, gelu};

pub(crate) const CONTEXT: usize = 64;
const WIDTH: usize = 64;
const HEADS: usize = 4;
const BLOCKS: usize = 2;

/// A decoder whose attention and positions stay within each document of a sequence.
#[derive(Module, Debug)]
pub(crate) struct Gpt {
    tokens: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    norm: LayerNorm,
    output: Linear,
}

impl Gpt {
    pub(crate) fn new(vocabulary: usize, device: &Device) -> Self {
        Self {
            tokens: EmbeddingConfig::new(vocabulary, WIDTH).init(device),
            positions: EmbeddingConfig::new(CONTEXT, WIDTH).init(device),
            blocks: (0..BLOCKS).map(|_| Block::new(device)).collect(),
            norm: LayerNormConfig::new(WIDTH).init(device),
            output: LinearConfig::new(WIDTH, vocabulary).init(device),
        }
    }

    /// The step, on sequences of one length: the loss, and each token's logits and target.
    pub(crate) fn predict(
        &self,
        batch: &[Packed],
        device: &Device,
    ) -> (Tensor<1>, Tensor<2>, Tensor<1, Int>) {
        let tokens = batch.iter().flat_map(|sequence| &sequence.tokens);
        let tokens = stack(tokens.map(|&token| token as i32).collect(), batch.len(), device);
        let documents = batch.iter().flat_map(Packed::documents);
        let positions = documents.flat_map(|document| 0..document.len() as i32).collect();
        let positions = stack(positions, batch.len(), device).slice(s![.., ..-1]);

        let logits =
            self.forward(tokens.clone().slice(s![.., ..-1]), positions, mask(batch, device));
        let (logits, targets) = (logits.flatten(0, 1), tokens.slice(s![.., 1..]).flatten(0, 1));
        let cross_entropy = CrossEntropyLossConfig::new().init(device);
        (cross_entropy.fast(logits.clone(), targets.clone()), logits, targets)
    }

    fn forward(
        &self,
        tokens: Tensor<2, Int>,
        positions: Tensor<2, Int>,
        mask: Tensor<3, Bool>,
    ) -> Tensor<3> {
        let mask = AttentionMask::new().mask_attn(mask);
        let x = self.tokens.fast(tokens) + self.positions.fast(positions);
        let x = self.blocks.iter().fold(x, |x, block| block.forward(x, &mask));
        self.output.fast(self.norm.fast(x))
    }
}

fn stack(numbers: Vec<i32>, rows: usize, device: &Device) -> Tensor<2, Int> {
    let shape = [rows, numbers.len() / rows];
    Tensor::from_data(TensorData::new(numbers, shape), device)
}

/// True where a token may not look: ahead, and into an earlier document.
fn mask(batch: &[Packed], device: &Device) -> Tensor<3, Bool> {
    let length = batch[0].tokens.len() - 1;
    let mut hidden = vec![true; batch.len() * length * length];
    for (sequence, square) in batch.iter().zip(hidden.chunks_mut(length * length)) {
        for document in sequence.documents() {
            for token in document.start..document.end.min(length) {
                square[token * length..][document.start..=token].fill(false);
            }
        }
    }
    Tensor::from_data(TensorData::new(hidden, [batch.len(), length, length]), device)
}

#[derive(Module, Debug)]
struct Block {
    attention_norm: LayerNorm,
    attention: MultiHeadAttention,
    mlp_norm: LayerNorm,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(device: &Device) -> Self {
        Self {
            attention_norm: LayerNormConfig::new(WIDTH).init(device),
            attention: MultiHeadAttentionConfig::new(WIDTH, HEADS).with_dropout(0.0).init(device),
            mlp_norm: LayerNormConfig::new(WIDTH).init(device),
            up: LinearConfig::new(WIDTH, 4 * WIDTH).init(device),
            down: LinearConfig::new(4 * WIDTH, WIDTH).init(device),
        }
    }

    fn forward(&self, x: Tensor<3>, mask: &AttentionMask) -> Tensor<3> {
        let x = x.clone() + self.attention.fast(self.attention_norm.fast(x), mask);
        x.clone() + self.down.fast(gelu(self.up.fast(self.mlp_norm.fast(x))))
    }
}

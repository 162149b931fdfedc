//! A small GPT, and a BERT of the size of all-MiniLM-L6-v2 that classifies. Both train on random tokens.

use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{
    Dropout, DropoutConfig, Embedding, EmbeddingConfig, Initializer, LayerNorm, LayerNormConfig,
    Linear, LinearConfig,
};
use burn::optim::AdamWConfig;
use burn::prelude::*;
use firebox::burn::{BurnModel, fused_adamw};
use firebox::kernels::{AttentionMask, Fast, FastAttention, recompute};
use firebox::{Learner, Result, Stream};

use crate::workload::{Batch, RATE, Style, Workload, run};

const PADDING: i32 = 0;

/// It is a BERT if it has a pooler.
#[derive(Module, Debug)]
pub(crate) struct Transformer {
    tokens: Embedding,
    positions: Embedding,
    encoder: TransformerEncoder,
    /// A GPT's comes after its layers, and a BERT's before them.
    norm: LayerNorm,
    pooler: Option<Linear>,
    head: Linear,
    dropout: Dropout,
    #[module(skip)]
    style: Style,
}

#[derive(Clone, Debug)]
pub(crate) struct Text {
    tokens: Vec<i32>,
    labels: Vec<i32>,
}

impl Transformer {
    pub(crate) fn gpt(dropout: f64, style: Style, device: &Device) -> Self {
        let layers = TransformerEncoderConfig::new(128, 512, 4, 4).with_norm_first(true);
        Self::new([4096, 128, 4096], &layers.with_dropout(dropout), style, device)
    }

    pub(crate) fn bert(dropout: f64, style: Style, device: &Device) -> Self {
        let layers = TransformerEncoderConfig::new(384, 1536, 12, 6).with_dropout(dropout);
        let pooler = Some(LinearConfig::new(384, 384).init(device));
        Self { pooler, ..Self::new([30_522, 512, 2], &layers, style, device) }
    }

    fn new(
        [tokens, positions, classes]: [usize; 3],
        layers: &TransformerEncoderConfig,
        style: Style,
        device: &Device,
    ) -> Self {
        let width = layers.d_model;
        let table = |rows| {
            EmbeddingConfig::new(rows, width)
                .with_initializer(Initializer::Normal { mean: 0.0, std: 0.02 })
        };
        let mut encoder = layers.init(device);
        // Neither model drops anything between the two halves of its feed-forward block.
        encoder.layers.iter_mut().for_each(|layer| layer.pwff.dropout.prob = 0.0);
        Self {
            tokens: table(tokens).init(device),
            positions: table(positions).init(device),
            encoder,
            norm: LayerNormConfig::new(width).init(device),
            pooler: None,
            head: LinearConfig::new(width, classes).init(device),
            dropout: DropoutConfig::new(layers.dropout).init(),
            style,
        }
    }

    /// Without padding, the attention is causal.
    fn encode(&self, x: Tensor<3>, padding: Option<Tensor<2, Bool>>) -> Tensor<3> {
        let ([batch, time, _], device) = (x.dims(), x.device());
        let mask = padding.clone().map_or(AttentionMask::new().causal(), |padding| {
            AttentionMask::new().mask_pad(padding)
        });
        match self.style {
            Style::Fast => self.encoder.fast(x, &mask),
            Style::Recomputed => self.encoder.layers.iter().fold(x, |x, layer| {
                let mask = mask.clone();
                recompute(layer, x, move |layer, x| layer.fast(x, &mask))
            }),
            Style::Stock | Style::Fused => self.encoder.forward(match padding {
                Some(padding) => TransformerEncoderInput::new(x).mask_pad(padding),
                None => TransformerEncoderInput::new(x)
                    .mask_attn(generate_autoregressive_mask(batch, time, &device)),
            }),
        }
    }
}

impl Workload for Transformer {
    type Item = Text;
    type Input = Tensor<2, Int>;

    fn style(&self) -> Style {
        self.style
    }

    fn batch_size(&self) -> usize {
        if self.pooler.is_some() { 16 } else { 8 }
    }

    fn items(&self, count: usize) -> Result<Vec<Text>> {
        let ([vocabulary, _], mut random) =
            (self.tokens.weight.dims(), Stream::new(0, "tokens", [0; 3]));
        let mut text = || {
            let len = if self.pooler.is_some() { 32 + random.below(33) } else { 129 };
            let mut tokens =
                Vec::from_iter((0..len).map(|_| 1 + random.below(vocabulary - 1) as i32));
            if self.pooler.is_some() {
                tokens.resize(64, PADDING);
                return Text { labels: vec![tokens[0] % 2], tokens };
            }
            Text { labels: tokens[1..].into(), tokens: tokens[..128].into() }
        };
        Ok((0..count).map(|_| text()).collect())
    }

    fn stack(texts: Vec<Text>, device: &Device) -> Batch<Tensor<2, Int>> {
        let tokens = Vec::from_iter(texts.iter().flat_map(|text| &text.tokens).copied());
        let labels = Vec::from_iter(texts.iter().flat_map(|text| &text.labels).copied());
        let input = Tensor::from_data(
            TensorData::new(tokens, [texts.len(), texts[0].tokens.len()]),
            device,
        );
        Batch { input, labels: Tensor::from_data(&labels[..], device) }
    }

    fn logits(&self, tokens: Tensor<2, Int>) -> Tensor<2> {
        let (style, [_, time]) = (self.style, tokens.dims());
        let places = Tensor::<1, Int>::arange(0..time as i64, &tokens.device()).unsqueeze::<2>();
        let x = run!(style, self.tokens, tokens.clone()) + run!(style, self.positions, places);
        let Some(pooler) = &self.pooler else {
            let x = self.encode(run!(style, self.dropout, x), None);
            return run!(style, self.head, run!(style, self.norm, x)).flatten(0, 1);
        };
        let x = run!(style, self.dropout, run!(style, self.norm, x));
        let first =
            self.encode(x, Some(tokens.equal_elem(PADDING))).narrow(1, 0, 1).flatten::<2>(0, 1);
        run!(style, self.head, run!(style, self.dropout, run!(style, pooler, first).tanh()))
    }

    fn learner(self) -> Result<Learner<BurnModel<Self>>> {
        let config = AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(0.01);
        let adamw = if self.style == Style::Stock { config.init() } else { fused_adamw(&config) };
        Ok(match self.pooler {
            Some(_) => Learner::new(BurnModel::new(self, adamw)?, 2e-5),
            None => Learner::new(BurnModel::new(self, adamw)?, RATE).clip_norm(1.0),
        })
    }
}

//! transformers' `BertForSequenceClassification`, from Burn's layers.

use burn::nn::activation::ActivationConfig;
use burn::nn::attention::generate_padding_mask;
use burn::nn::transformer::{TransformerEncoderConfig, TransformerEncoderLayer};
use burn::nn::{
    Dropout, DropoutConfig, Embedding, EmbeddingConfig, Initializer, LayerNorm, LayerNormConfig,
    Linear, LinearConfig,
};
use burn::prelude::*;
use firebox::kernels::{AttentionMask, Fast, FastAttention};
use serde::Deserialize;

/// What the model needs of `config.json`, with transformers' defaults.
#[derive(Debug, Deserialize)]
#[serde(default)]
pub(crate) struct BertConfig {
    vocab_size: usize,
    pub(crate) hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    pub(crate) max_position_embeddings: usize,
    type_vocab_size: usize,
    hidden_act: Activation,
    layer_norm_eps: f64,
    pub(crate) hidden_dropout_prob: f64,
    pub(crate) attention_probs_dropout_prob: f64,
    classifier_dropout: Option<f64>,
    initializer_range: f64,
    is_decoder: bool,
    // Other values of these two need another model, and so must not be read.
    #[serde(rename = "model_type")]
    _model_type: Option<ModelType>,
    #[serde(rename = "position_embedding_type")]
    _positions: Option<Positions>,
}

impl Default for BertConfig {
    fn default() -> Self {
        Self {
            vocab_size: 30_522,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            hidden_act: Activation::Gelu,
            layer_norm_eps: 1e-12,
            hidden_dropout_prob: 0.1,
            attention_probs_dropout_prob: 0.1,
            classifier_dropout: None,
            initializer_range: 0.02,
            is_decoder: false,
            _model_type: None,
            _positions: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activation {
    Gelu,
    #[serde(alias = "gelu_fast", alias = "gelu_pytorch_tanh")]
    GeluNew,
    Relu,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ModelType {
    Bert,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Positions {
    Absolute,
}

#[derive(Module, Debug)]
pub(crate) struct Bert {
    body: Body,
    dropout: Dropout,
    head: Linear,
}

impl Bert {
    pub(crate) fn new(config: &BertConfig, classes: usize, device: &Device) -> Self {
        let dropout = config.classifier_dropout.unwrap_or(config.hidden_dropout_prob);
        Self {
            body: Body::new(config, device),
            dropout: DropoutConfig::new(dropout).init(),
            head: linear(config, classes, device),
        }
    }

    /// The logits of each text.
    pub(crate) fn forward<'a>(&self, texts: impl Iterator<Item = &'a Vec<u32>>) -> Tensor<2> {
        let texts = texts.map(|tokens| tokens.iter().map(|&token| token as usize).collect());
        // A number that is no token, so that only the padding is masked.
        let padding = self.body.words.weight.dims()[0];
        let padded =
            generate_padding_mask(padding, texts.collect(), None, &self.head.weight.device());
        let tokens = padded.tensor.mask_fill(padded.mask.clone(), 0);
        self.head.fast(self.dropout.fast(self.body.forward(tokens, padded.mask)))
    }
}

#[derive(Module, Debug)]
struct Body {
    words: Embedding,
    positions: Embedding,
    segments: Embedding,
    norm: LayerNorm,
    dropout: Dropout,
    layers: Vec<TransformerEncoderLayer>,
    pooler: Linear,
    is_causal: bool,
}

impl Body {
    fn new(config: &BertConfig, device: &Device) -> Self {
        let width = config.hidden_size;
        let embedding = |rows| EmbeddingConfig::new(rows, width).init(device);
        Self {
            words: embedding(config.vocab_size),
            positions: embedding(config.max_position_embeddings),
            segments: embedding(config.type_vocab_size),
            norm: LayerNormConfig::new(width).with_epsilon(config.layer_norm_eps).init(device),
            dropout: DropoutConfig::new(config.hidden_dropout_prob).init(),
            layers: (0..config.num_hidden_layers).map(|_| layer(config, device)).collect(),
            pooler: linear(config, width, device),
            is_causal: config.is_decoder,
        }
    }

    fn forward(&self, tokens: Tensor<2, Int>, is_padding: Tensor<2, Bool>) -> Tensor<2> {
        let places = Tensor::arange(0..tokens.dims()[1] as i64, &tokens.device()).unsqueeze();
        let offsets = self.segments.fast(places.zeros_like()) + self.positions.fast(places);
        let x = self.dropout.fast(self.norm.fast(self.words.fast(tokens) + offsets));
        let mask = AttentionMask::new().mask_pad(is_padding);
        let mask = if self.is_causal { mask.causal() } else { mask };
        let x = self.layers.iter().fold(x, |x, layer| layer.fast(x, &mask));
        self.pooler.fast(x.slice(s![.., 0]).squeeze_dim(1)).tanh()
    }
}

fn layer(config: &BertConfig, device: &Device) -> TransformerEncoderLayer {
    let activation = match config.hidden_act {
        Activation::Gelu => ActivationConfig::Gelu,
        Activation::GeluNew => ActivationConfig::GeluApproximate,
        Activation::Relu => ActivationConfig::Relu,
    };
    let (width, heads) = (config.hidden_size, config.num_attention_heads);
    let sizes = TransformerEncoderConfig::new(width, config.intermediate_size, heads, 1)
        .with_dropout(config.hidden_dropout_prob)
        .with_activation(activation)
        .with_layer_norm_eps(config.layer_norm_eps);
    let mut layer = TransformerEncoderLayer::new(&sizes, device);
    layer.mha.dropout = DropoutConfig::new(config.attention_probs_dropout_prob).init();
    // Unlike Burn, BERT drops nothing between its two linear layers.
    layer.pwff.dropout = DropoutConfig::new(0.0).init();
    layer
}

fn linear(config: &BertConfig, outputs: usize, device: &Device) -> Linear {
    let normal = Initializer::Normal { mean: 0.0, std: config.initializer_range };
    LinearConfig::new(config.hidden_size, outputs).with_initializer(normal).init(device)
}

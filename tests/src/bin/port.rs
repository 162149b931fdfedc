//! The Burn side of docs/porting.md.

use std::path::PathBuf;

use burn::nn::{
    Embedding, EmbeddingConfig, Gelu, LayerNorm, LayerNormConfig, Linear, LinearConfig,
};
use burn::optim::SgdConfig;
use burn::prelude::*;
use clap::{Parser, ValueEnum};
use firebox::burn::{Burn, BurnModel};
use firebox::dump::{DumpConfig, Dumper, Side};
use firebox::prelude::*;
use firebox::{Backend, Result};

const WORDS: usize = 50;
const WIDTH: usize = 32;

/// Runs the port of a PyTorch model on that model's weights and input, and dumps it.
#[derive(Parser)]
struct Options {
    /// The folder that reference.py wrote into.
    reference: PathBuf,
    /// The folder for the dumps.
    out: PathBuf,
    /// Ports the model wrongly.
    #[arg(long)]
    mistake: Option<Mistake>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mistake {
    /// The second block's norm keeps Burn's default epsilon.
    Epsilon,
    /// The first block uses the tanh form of GELU.
    Activation,
}

#[derive(Module, Debug)]
struct Block {
    norm: LayerNorm,
    up: Linear,
    act: Gelu,
    down: Linear,
}

#[derive(Module, Debug)]
struct Net {
    embed: Embedding,
    blocks: Vec<Block>,
    head: Linear,
}

impl Net {
    fn new(device: &Device) -> Self {
        let block = || Block {
            norm: LayerNormConfig::new(WIDTH).with_epsilon(1e-6).init(device),
            up: LinearConfig::new(WIDTH, 4 * WIDTH).init(device),
            act: Gelu::new(),
            down: LinearConfig::new(4 * WIDTH, WIDTH).init(device),
        };
        Self {
            embed: EmbeddingConfig::new(WORDS, WIDTH).init(device),
            blocks: vec![block(), block()],
            head: LinearConfig::new(WIDTH, WORDS).init(device),
        }
    }

    fn forward(&self, tokens: Tensor<2, Int>, dumper: &Dumper<Burn>) -> Result<Tensor<3>> {
        let keep = |name: &str, x: Tensor<3>| dumper.dump(name, x.clone()).map(|()| x);
        dumper.dump("tokens", tokens.clone())?;
        let mut x = keep("embed", self.embed.forward(tokens))?;
        for (i, block) in self.blocks.iter().enumerate() {
            let y = keep(&format!("blocks.{i}.norm"), block.norm.forward(x.clone()))?;
            let y = keep(&format!("blocks.{i}.up"), block.up.forward(y))?;
            let y = keep(&format!("blocks.{i}.act"), block.act.forward(y))?;
            x = x + keep(&format!("blocks.{i}.down"), block.down.forward(y))?;
        }
        keep("head", self.head.forward(x))
    }
}

fn dump(net: Net, options: &Options) -> Result<()> {
    let mut model = BurnModel::new(net, SgdConfig::new().init())?;
    Pretrained::open(options.reference.join("weights.pt"))?.load_into(&mut model)?;
    let tokens = Side::open(options.reference.join("dump.pt"))?.load("tokens")?;
    let tokens = model.backend().upload(&tokens)?.to_tensor::<2, Int>()?;

    let dumper = Dumper::new(model.backend().clone(), DumpConfig::in_dir(&options.out))?;
    dumper.dump_weights("", &model)?;
    let logits = model.module().forward(tokens.autodiff(), &dumper)?;
    dumper.dump_gradients("", &model.backward(logits.square().mean())?)
}

fn main() -> Result<()> {
    let (options, device) = (Options::parse(), Device::flex().autodiff());
    let mut net = Net::new(&device);
    match options.mistake {
        Some(Mistake::Epsilon) => net.blocks[1].norm = LayerNormConfig::new(WIDTH).init(&device),
        Some(Mistake::Activation) => net.blocks[0].act = Gelu::new_approximate(),
        None => {}
    }
    dump(net, &options)
}

//! Each fragment, word for word, among the variables that it takes for granted.

use std::sync::Mutex;

use burn::lr_scheduler::exponential::ExponentialLrSchedulerConfig;
use burn::nn::Linear;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use firebox::Result;
use firebox::burn::{Burn, BurnModel, BurnModule, BurnTensor};
use firebox::metrics::{Accuracy, Mean};
use firebox::prelude::*;

#[derive(Module, Debug)]
struct Net {
    layer: Linear,
}

impl Net {
    fn new(device: &Device) -> Self {
        Self { layer: burn::nn::LinearConfig::new(1, 1).init(device) }
    }

    fn forward(&self, images: Tensor<2>) -> Tensor<2> {
        self.layer.forward(images)
    }

    fn loss(&self, batch: &Batch) -> Tensor<1> {
        self.forward(batch.images.clone()).mean()
    }
}

#[derive(Clone)]
struct Batch {
    images: Tensor<2>,
    labels: Tensor<1, Int>,
}

struct Gan {
    critic: NetLearner,
}

type NetLearner = Learner<BurnModel<Net>>;
type Batches = Loader<usize, Batch>;
type Supervising<State> = Engine<'static, Burn, State, Batch, Supervised<BurnTensor>>;
type Trainer = Supervising<NetLearner>;
type Evaluator = Supervising<BurnModule<Net>>;

fn own_state() {
    struct Tally { seen: u64, losses: Plain<Vec<f64>> }
    persist_fields!(Tally { seen, losses });
}

fn exit_on_a_signal(mut trainer: Trainer, loader: Batches) -> Result<()> {
    let checkpoint = trainer.attach(Checkpoint::in_dir("runs/digits"))?;
    if trainer.run(loader, Limit::epochs(10))? == Outcome::Interrupted {
        let signal = trainer.attachment(checkpoint).and_then(|checkpoint| checkpoint.signal());
        std::process::exit(128 + signal.unwrap_or(0));
    }
    Ok(())
}

fn inference(mut generator: BurnModule<Net>, images: Tensor<2>) -> Result<()> {
    use firebox::checkpoint::{Saved, read_weights, read_weights_of};

    let mut model = BurnModule::new(Net::new(&Device::flex()))?;
    model.load_weights(&read_weights("runs/digits/best.safetensors")?)?;
    model.load_weights(&Saved::best("runs/digits")?.weights()?)?;   // the same, with the checksum checked
    model.load_weights(&read_weights("runs/digits")?)?;             // the newest checkpoint
    generator.load_weights(&read_weights_of("runs/gan", "generator")?)?;

    let logits = model.module().forward(images);
    Ok(())
}

fn ranks_on_threads(learner: NetLearner, device: Device) -> Result<()> {
    static GENERATOR: Mutex<()> = Mutex::new(());
    trainer(learner, |cx, batch: &Batch| {
        let loss = {
            let _turn = GENERATOR.lock().unwrap();
            device.seed(cx.rng("dropout").bits());
            cx.user.module().loss(batch)
        };
        Ok(cx.user.optimize(loss)?)
    })?;
    Ok(())
}

fn learner(model: BurnModel<Net>) -> Result<()> {
    let learner = Learner::new(model, schedule::cosine(1e-3, 1e-5, 900).warm_up(100))
        .accumulate(4)
        .clip_norm(1.0)
        .average(0.999);
    let mut trainer = trainer(learner, |cx, batch: &Batch| {
        let loss = cx.user.module().loss(batch);
        Ok(cx.user.optimize(loss)?)
    })?;
    Ok(())
}

fn supervised(learner: NetLearner, held_out: Batches, second_evaluator: Evaluator) -> Result<()> {
    fn classify(net: &Net, batch: &Batch) -> (Tensor<1>, Tensor<2>, Tensor<1, Int>) {
        let logits = net.forward(batch.images.clone());
        let cross_entropy = CrossEntropyLossConfig::new().init(&logits.device());
        (cross_entropy.forward(logits.clone(), batch.labels.clone()), logits, batch.labels.clone())
    }

    let mut evaluator = supervised_evaluator(learner.eval(), classify);
    let mut trainer = supervised_trainer(learner, classify)?;

    trainer.attach(Measure::per_epoch("loss", Mean::new(), Supervised::weighted_loss))?;
    evaluator.attach(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;

    let mut evaluator = supervised_evaluator(trainer.user().eval(), classify);
    evaluator.attach(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;
    trainer.attach(Validate::new(evaluator, held_out.clone(), Learner::eval))?;

    // A second evaluator, made like the first, for the moving average.
    let averaged = Validate::averaged(second_evaluator, held_out);
    trainer.attach(averaged.named("ema").every_iterations(500))?;
    Ok(())
}

fn several_learners(mut engine: Supervising<Gan>) -> Result<()> {
    engine.attach(Optimize::new("critic", |gan: &mut Gan| &mut gan.critic))?;
    Ok(())
}

fn burn_scheduler(model: BurnModel<Net>) -> Result<()> {
    let decay = ExponentialLrSchedulerConfig::new(1e-3, 0.999).init().context(|| "bad decay")?;
    let learner = Learner::new(model, schedule::stepped(decay, |rates| rates.step().base()));
    Ok(())
}

fn plateau(mut trainer: Trainer) -> Result<()> {
    let plateau = ReduceOnPlateau::minimize("val/loss", Learner::set_rate_factor);
    trainer.attach(plateau.patience(5).factor(0.5).cooldown(2).floor(0.01))?;
    Ok(())
}

fn rate_finder(mut learner: NetLearner, loader: Batches) -> Result<()> {
    let curve = RateFinder::new().run(&mut learner, loader, |net, batch| net.loss(batch))?;
    curve.save_svg("rates.svg")?;
    println!("try {:?}", curve.suggestion());
    Ok(())
}

fn spans() {
    use firebox::profile::SpanLayer;
    use tracing_subscriber::{filter::LevelFilter, fmt, prelude::*};

    let messages = fmt::layer().with_filter(LevelFilter::INFO);
    tracing_subscriber::registry().with(messages).with(SpanLayer::new()).init();
}

fn program(net: Net, images: Tensor<2>) -> Result<()> {
    use firebox::burn::BurnModule;
    use firebox::profile::{Options, Program};

    let options = Options::new().debug_buffer_size(10_000_000);
    let program = Program::from_path(BurnModule::new(net)?, "best.safetensors", options)?;
    let logits = program.run_and_log("forward", |net| net.forward(images))?;
    program.profiler().write("forward.etdp", "forward.bin")?;
    Ok(())
}

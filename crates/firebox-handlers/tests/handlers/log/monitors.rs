use std::thread::sleep;
use std::time::{Duration, Instant};

use firebox_core::Host;
use firebox_core::testing::LineModel;
use firebox_data::Loader;
use firebox_engine::{Engine, Limit};
use firebox_handlers::{
    HistogramMonitor, LearningRateMonitor, Log, NormMonitor, Optimize, ThroughputMonitor,
    VALIDATION_STARTED,
};
use firebox_learner::Learner;

use super::{counting, in_memory, memory, rows, validation};
use crate::support::{line_learner, line_trainer};

/// On a line through zero, its gradients are -3 for the slope and -4 for the intercept.
const POINT: (f64, f64) = (0.75, 2.0);

#[test]
fn the_rate_and_the_norms_of_an_update_share_its_row() {
    let loggers = in_memory();
    let mut engine = line_trainer(line_learner(0.5)).unwrap().with(Log::to(&loggers)).unwrap();
    engine.attach(LearningRateMonitor::new()).unwrap();
    engine.attach(NormMonitor::new().every(1).per_parameter()).unwrap();
    engine.run([POINT], Limit::epochs(1)).unwrap();
    let row = "1: epoch=1 lr=0.5 norm/gradients=5 norm/gradients/intercept=4 \
               norm/gradients/slope=3 norm/weights=2.5 norm/weights/intercept=2 \
               norm/weights/slope=1.5";
    assert_eq!(rows(&loggers), [row]);
}

#[test]
fn gradients_are_those_of_the_next_whole_update_before_clipping() {
    let loggers = in_memory();
    let mut engine = line_trainer(line_learner(0.0).accumulate(3).clip_norm(0.1)).unwrap();
    engine.attach(Log::to(&loggers)).unwrap();
    engine.attach(NormMonitor::new().every(5)).unwrap();
    engine.attach(HistogramMonitor::new(&loggers).every(5)).unwrap();
    engine.run([POINT; 11], Limit::epochs(1)).unwrap();

    let memory = memory(&loggers);
    assert_eq!(memory.series("norm/gradients"), [(6, 5.0), (11, 5.0)]);
    let sums = |key| Vec::from_iter(memory.histograms(key).iter().map(|(at, h)| (*at, h.sum())));
    assert_eq!(sums("gradients/slope"), [(6, -3.0), (11, -3.0)]);
    assert_eq!(sums("weights/intercept"), [(6, 0.0), (11, 0.0)]);
    assert_eq!(sums("weights/updates"), [], "a buffer is no parameter");
    assert!(engine.user().gradients().is_none(), "they are kept no longer than needed");
}

#[test]
fn each_of_several_learners_has_its_own_keys() {
    type Pair = (Learner<LineModel>, Learner<LineModel>);
    let loggers = in_memory();
    let pair = (line_learner(1.0), line_learner(0.5));
    let mut engine = Engine::new(Host::new(), pair, |cx, &point| {
        let loss = cx.user.1.module().loss(&[point]);
        Ok(cx.user.1.optimize(loss)?)
    });
    engine.attach(Optimize::new("critic", |pair: &mut Pair| &mut pair.1)).unwrap();
    engine.attach(Log::to(&loggers)).unwrap();
    engine.attach(LearningRateMonitor::of("idle", |pair: &mut Pair| &mut pair.0)).unwrap();
    engine.attach(LearningRateMonitor::of("critic", |pair: &mut Pair| &mut pair.1)).unwrap();
    engine.attach(NormMonitor::of("critic", |pair: &mut Pair| &mut pair.1).every(1)).unwrap();
    engine.run([POINT], Limit::epochs(1)).unwrap();
    let row = "1: critic/lr=0.5 critic/norm/gradients=5 critic/norm/weights=2.5 epoch=1";
    assert_eq!(rows(&loggers), [row]);
}

#[test]
fn throughput_counts_the_samples_of_each_batch() {
    let mut engine = Engine::new(Host::new(), (), |_, _: &Vec<u8>| Ok(()));
    engine.attach(ThroughputMonitor::new()).unwrap();
    engine.run(Loader::new(vec![0u8; 10], 4), Limit::epochs(1)).unwrap();
    let rate = |unit| engine.state().metrics().scalar(&format!("throughput/{unit}_per_second"));
    let samples_per_iteration = rate("samples").unwrap() / rate("iterations").unwrap();
    assert!((samples_per_iteration - 10.0 / 3.0).abs() < 1e-9, "{samples_per_iteration}");
}

#[test]
fn throughput_leaves_validations_out() {
    const PAUSE: Duration = Duration::from_millis(50);
    let mut engine = counting().with(ThroughputMonitor::new()).unwrap();
    engine.attach(validation().every_iterations(1)).unwrap();
    engine.on(VALIDATION_STARTED, |_| Ok(sleep(PAUSE))).unwrap();
    let began = Instant::now();
    engine.run(0..2, Limit::epochs(1)).unwrap();
    let at_most = began.elapsed() - 2 * PAUSE;

    let rate = engine.state().metrics().scalar("throughput/iterations_per_second").unwrap();
    assert!(2.0 / rate <= at_most.as_secs_f64(), "{rate} a second, in {at_most:?}");
}

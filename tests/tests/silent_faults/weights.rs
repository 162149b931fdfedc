//! What a batch counts, and in what precision.

use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{DType, Host};

use crate::numbers::Numbers;

#[test]
fn a_filler_counts_nothing_whatever_weight_the_step_claims() {
    for attaches_optimize in [true, false] {
        let weights = Communicator::run_threads(2, |ranks| {
            let mut learner = Learner::new(Numbers::new(DType::F64, 0.0), 1.0).accumulate(2);
            learner.join(ranks.clone())?;
            let engine = Engine::new(Host::new(), learner, |cx, tokens: &Vec<f64>| {
                cx.user.set_batch_weight(tokens.len());
                let mean = tokens.iter().sum::<f64>() / tokens.len() as f64;
                Ok(cx.user.optimize(cx.user.module().value() - mean)?)
            });
            let mut engine = engine.with_communicator(ranks);
            if attaches_optimize {
                engine.attach(Optimize::new("learner", |learner| learner))?;
            }
            engine.run(Loader::new(vec![0.0, 0.0, 9.0], 2), Limit::epochs(1))?;
            Ok(engine.user().module().value())
        });
        assert_eq!(weights.unwrap(), [3.0, 3.0]);
    }
}

#[test]
fn a_filler_counts_in_no_throughput() {
    let samples_an_iteration = Communicator::run_threads(2, |ranks| {
        let engine = Engine::new(Host::new(), (), |_, _: &Vec<u8>| Ok(())).with_communicator(ranks);
        let mut engine = engine.with(ThroughputMonitor::new())?;
        engine.run(Loader::new(vec![0; 3], 2), Limit::epochs(1))?;
        let rate = |of| engine.state().metrics().scalar(&format!("throughput/{of}_per_second"));
        Ok(rate("samples").unwrap() / rate("iterations").unwrap())
    });
    assert!(samples_an_iteration.unwrap().iter().all(|samples| (samples - 1.5).abs() < 1e-9));
}

#[test]
fn batches_without_any_weight_move_neither_the_schedule_nor_the_average() {
    for ranks in [1, 2] {
        let ends = Communicator::run_threads(ranks, |ranks| {
            let rates = schedule::from_fn(|update| 1.0 / (update + 1) as f64);
            let learner = Learner::new(Numbers::new(DType::F64, 0.0), rates).average(0.5);
            let trainer = trainer(learner, |cx, &(gradient, tokens): &(f64, usize)| {
                cx.user.set_batch_weight(tokens);
                Ok(cx.user.optimize(gradient)?)
            })?;
            let mut trainer = trainer.with_communicator(ranks);
            trainer.run([(-1.0, 1), (f64::NAN, 0), (-2.0, 1), (f64::NAN, 0)], Limit::epochs(1))?;
            let learner = trainer.user();
            Ok((learner.updates(), learner.module().value(), learner.averaged()?.value()))
        });
        assert_eq!(ends.unwrap(), vec![(2, 2.0, 1.5); ranks]);
    }
}

#[test]
fn an_average_of_half_precision_weights_moves_and_resumes() {
    for dtype in [DType::BF16, DType::F16] {
        let new = || Learner::new(Numbers::new(dtype, 0.0), 1.0).average(0.999);
        let mut learner = new();
        for update in 0..=3000 {
            if update == 1500 {
                let saved = std::mem::replace(&mut learner, new()).save().unwrap();
                learner.load(&saved).unwrap();
            }
            learner.optimize(if update < 2 { -1.0 } else { 0.0 }).unwrap();
        }
        let average = learner.averaged().unwrap().value();
        assert!((average - 1.95).abs() < 0.005, "{dtype}: {average}");
    }
}

#[test]
fn accumulated_half_precision_gradients_keep_their_small_terms() {
    for ranks in [1, 2] {
        let weights = Communicator::run_threads(ranks, |ranks| {
            let learner = Learner::new(Numbers::new(DType::BF16, 0.0), 1.0).accumulate(2000);
            let trainer =
                trainer(learner, |cx, &gradient: &f64| Ok(cx.user.optimize(gradient)?))?;
            let mut trainer = trainer.with_communicator(ranks);
            trainer.run([[-1.0; 1000], [-2.0; 1000]].concat(), Limit::epochs(1))?;
            Ok(trainer.user().module().value())
        });
        assert_eq!(weights.unwrap(), vec![1.5; ranks]);
    }
}

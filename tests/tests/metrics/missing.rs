//! A metric that has no value is a warning, and the run goes on.

use firebox::events::{EPOCH_COMPLETED, ITERATION_COMPLETED};
use firebox::handlers::{EarlyStopping, Measure, Validate};
use firebox::metrics::{Mean, Pearson};
use firebox::{Engine, Host, Limit, Outcome, Result};
use firebox_tests::warnings;

type Pair = (Vec<f64>, Vec<f64>);

/// Its targets are the batch times its state, so a state of 0 leaves the correlation undefined.
fn correlator() -> Result<Engine<'static, Host, f64, Vec<f64>, Pair>> {
    Engine::new(Host::new(), 0.0, |cx, batch: &Vec<f64>| {
        Ok((batch.clone(), batch.iter().map(|x| x * *cx.user).collect()))
    })
    .with(Measure::per_epoch("r", Pearson::new(), Pair::clone))
}

#[test]
fn an_undefined_or_empty_epoch_withdraws_the_value() -> Result<()> {
    let mut values = Vec::new();
    let mut engine = Engine::new(Host::new(), (), |_, pair: &Pair| Ok(pair.clone()))
        .with(Measure::per_epoch("r", Pearson::new(), Pair::clone))?;
    engine.on(EPOCH_COMPLETED, |cx| {
        values.push(cx.metric("r")?);
        Ok(())
    })?;
    let data = [vec![1.0, 2.0], vec![5.0, 5.0], vec![], vec![2.0, 1.0]]
        .map(|targets| ([1.0, 2.0][..targets.len()].to_vec(), targets));
    let (outcome, warnings) =
        warnings::during(|| engine.run(data, Limit::epochs(4).epoch_length(1)));
    drop(engine);
    assert_eq!((outcome?, values), (Outcome::Finished, vec![Some(1.0), None, None, Some(-1.0)]));
    assert_eq!(
        warnings,
        [
            "the metric `r` has no value: pearson: the targets are all the same",
            "the metric `r` has no value: pearson: no sample was counted",
        ]
    );
    Ok(())
}

#[test]
fn batches_without_a_value_do_not_flood_the_log() -> Result<()> {
    let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(())).with(Measure::per_batch(
        "mean",
        Mean::new(),
        |()| (1.0, 0.0),
    ))?;
    engine.on(ITERATION_COMPLETED, |cx| Ok(cx.metrics().map(drop)?))?;
    let (outcome, warnings) = warnings::during(|| engine.run(0..50, Limit::epochs(1)));
    assert_eq!((outcome?, warnings.len()), (Outcome::Finished, 2), "{warnings:?}");
    Ok(())
}

#[test]
fn early_stopping_waits_for_a_metric_that_begins_without_a_value() -> Result<()> {
    for name in ["r", "val/r"] {
        let data = [vec![1.0, 2.0]];
        let mut trainer = correlator()?
            .with(Validate::new(correlator()?, data.clone(), |slope: &f64| *slope))?
            .with(EarlyStopping::maximize(name).patience(1))?;
        trainer.on(EPOCH_COMPLETED.every(2), |cx| {
            *cx.user = 1.0;
            Ok(())
        })?;
        assert_eq!(trainer.run(data, Limit::epochs(9))?, Outcome::Terminated);
        assert_eq!(trainer.state().epoch(), 4, "{name}");
    }
    Ok(())
}

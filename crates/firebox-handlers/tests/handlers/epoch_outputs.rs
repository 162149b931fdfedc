use firebox_core::{DType, Host, HostTensor, Persist, Plain, Result};
use firebox_engine::{Engine, Limit};
use firebox_handlers::{EpochOutputs, Outputs};

use crate::support::{Remote, assert_fails, check_resume};

fn outputs_of(tensors: Vec<HostTensor>) -> Result<Outputs> {
    let mut engine = Engine::new(Host::new(), (), |_, x: &HostTensor| Ok(x.clone()));
    let kept = engine.attach(EpochOutputs::new("all", HostTensor::clone))?;
    engine.run(tensors, Limit::epochs(1))?;
    Ok(engine.detach(kept).unwrap().outputs().clone())
}

#[test]
fn each_epoch_gets_its_own_outputs_across_a_resume() {
    type Seen = Plain<Vec<Vec<f64>>>;
    let build =
        || {
            let step = Engine::new(Remote::default(), Seen::default(), |cx, x: &f64| {
                Ok(x * cx.epoch() as f64)
            });
            let kept = EpochOutputs::<_, Seen, _, _>::new("pairs", |x: &f64| (*x, vec![0.0, -x]));
            let kept = kept.after_epoch(|cx, outputs| {
                cx.user.extend([outputs.joined(0)?.to_f64s(), outputs.joined(1)?.to_f64s()]);
                Ok(())
            });
            Ok((step.with(kept)?, ()))
        };
    check_resume(build, &[1.0, 2.0], Limit::epochs(2), |engine, ()| {
        let first = [vec![1.0, 2.0], vec![0.0, -1.0, 0.0, -2.0]];
        let second = [vec![2.0, 4.0], vec![0.0, -2.0, 0.0, -4.0]];
        assert_eq!(**engine.user(), [first, second].concat());
    });
}

#[test]
fn the_device_is_read_for_many_batches_at_once() -> Result<()> {
    for (elements, steps, reads) in [(1, 600, 3), (2 << 20, 5, 3)] {
        let (device, output) = (Remote::default(), HostTensor::vector(vec![0f32; elements]));
        let mut engine = Engine::new(device.clone(), (), move |_, _: &u64| Ok(output.clone()));
        let kept = engine.attach(EpochOutputs::new("all", HostTensor::clone))?;
        engine.run(0.., Limit::iterations(steps))?;
        assert_eq!(engine.attachment(kept).unwrap().outputs().batches().len() as u64, steps);
        assert_eq!(device.reads(), reads);
    }
    Ok(())
}

#[test]
fn only_rows_that_fit_are_joined() -> Result<()> {
    let rows = |count: usize, width: usize| HostTensor::new([count, width], vec![1; count * width]);
    assert_eq!(outputs_of(vec![rows(2, 3)?, rows(1, 3)?])?.joined(0)?, rows(3, 3)?);
    let ragged = outputs_of(vec![rows(2, 3)?, rows(2, 4)?])?;
    assert_fails(ragged.joined(0), "rows of i32[4] cannot be joined to rows of i32[3]");
    assert_fails(ragged.joined(1), "there is no part 1 in outputs of 1 part(s)");
    assert_fails(Outputs::default().joined(0), "there are no outputs to join");
    Ok(())
}

#[test]
fn on_another_number_of_ranks_no_output_is_lost_or_doubled() -> Result<()> {
    let [a, b] = [1.0, 2.0].map(|x| outputs_of(vec![x.into(); 2]).unwrap().save().unwrap());
    let mut loaded = Outputs::default();
    loaded.load_from_ranks(&[&a, &b], 0)?;
    assert_eq!(loaded.joined(0)?.to_f64s(), [1.0, 1.0, 2.0, 2.0]);
    loaded.load_from_ranks(&[&a, &b], 1)?;
    assert_eq!(loaded.batches().len(), 0);
    Ok(())
}

#[test]
fn a_saved_count_that_no_bytes_back_is_refused() -> Result<()> {
    let empty = outputs_of(vec![HostTensor::new([0], Vec::<f32>::new())?; 3])?;
    let mut loaded = Outputs::default();
    loaded.load(&empty.save()?)?;
    assert_eq!(loaded, empty);

    for layout in [vec![(DType::F32, vec![0usize])], Vec::new()] {
        let record = empty.save()?.with("stretches", &[(layout, u64::MAX)])?;
        assert_fails(loaded.load(&record), "tensors in 0 bytes");
    }
    Ok(())
}

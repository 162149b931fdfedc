//! What the metrics promise beyond their values, which the recorded cases check.

#![allow(clippy::unwrap_used, clippy::panic, reason = "these are tests")]

mod deferral;
mod detection;
mod device;
mod format;
mod inputs;
mod list;
mod own;
mod properties;
mod samples;
mod state;
mod values;
mod weightless;

use firebox_core::{Host, HostTensor, Result, Value};
use firebox_metrics::{IntoInput, Meter, Metric};

/// The value of `metric` over one batch.
fn value_of<Via>(metric: impl Metric, batch: impl IntoInput<HostTensor, Via>) -> Result<Value> {
    let mut meter = Meter::new(Host::new(), metric)?;
    meter.update(batch)?;
    meter.compute()
}

/// Numbers in `[0, 1)`.
fn random(host: &Host, shape: &[usize]) -> HostTensor {
    let values = (0..shape.iter().product()).map(|_| host.random() as f32);
    HostTensor::new(shape, values.collect()).unwrap()
}

fn labels(host: &Host, shape: &[usize], classes: usize) -> HostTensor {
    let values = (0..shape.iter().product()).map(|_| (host.random() * classes as f64) as i32);
    HostTensor::new(shape, values.collect()).unwrap()
}

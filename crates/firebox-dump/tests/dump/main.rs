//! The dumper, the readers and the comparator, through the public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "these are tests")]

mod dumper;
mod helpers;
mod malformed;
mod names;
mod objects;
mod pairing;
mod properties;
mod readers;
mod reports;
mod rules;
mod suggestions;
mod verdicts;

use std::path::{Path, PathBuf};

use firebox_core::{Host, HostTensor};
use firebox_dump::{Comparator, Comparison, DumpConfig, Dumper, Report, Rules, Side};
use tempfile::TempDir;

/// A file that a script in `tests/files` wrote.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

/// An `f32` tensor of 0, 1, 2 and so on.
fn ramp(shape: &[usize]) -> HostTensor {
    let len = shape.iter().product();
    HostTensor::new(shape, (0..len).map(|at: usize| at as f32).collect()).unwrap()
}

fn floats(values: &[f32]) -> HostTensor {
    values.to_vec().into()
}

/// `tensor` with `change` applied to each value, in its own type.
fn mapped(tensor: &HostTensor, change: impl Fn(f64) -> f64) -> HostTensor {
    let values: Vec<_> = tensor.to_f64s().into_iter().map(change).collect();
    HostTensor::from_f64s(tensor.dtype(), tensor.shape(), &values).unwrap()
}

fn judged(rules: &Rules, baseline: &HostTensor, target: &HostTensor) -> Comparison {
    let comparator = Comparator::new().rules(rules.clone());
    comparator.compare_tensors(baseline.clone(), target.clone()).unwrap().tensors()[0].clone()
}

/// A folder of what `run` dumps.
fn dumped(run: impl FnOnce(&Dumper<Host>)) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    run(&Dumper::new(Host::new(), DumpConfig::in_dir(dir.path())).unwrap());
    dir
}

fn compared(
    comparator: &Comparator,
    baseline: impl AsRef<Path>,
    target: impl AsRef<Path>,
) -> Report {
    comparator.compare(&Side::open(&baseline).unwrap(), &Side::open(&target).unwrap()).unwrap()
}

/// The table of a folder compared with itself.
fn listed(path: impl AsRef<Path>) -> Vec<Comparison> {
    compared(&Comparator::new(), &path, &path).tensors().to_vec()
}

fn toml(text: &str) -> Rules {
    Rules::from_toml(text).unwrap()
}

//! A backend that is not a CPU, unless it is told to be, and notes what is read from it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use firebox_core::{Backend, Distance, Host, HostTensor, Result, ensure};

#[derive(Clone, Debug, Default)]
pub(crate) struct Device {
    host: Host,
    reads: Arc<Mutex<Vec<usize>>>,
    is_lost: Arc<AtomicBool>,
    is_cpu: bool,
}

impl Device {
    pub(crate) fn cpu() -> Self {
        Self { is_cpu: true, ..Self::default() }
    }

    /// The number of elements in each round trip so far.
    pub(crate) fn reads(&self) -> Vec<usize> {
        self.reads.lock().unwrap().clone()
    }

    pub(crate) fn set_lost(&self, is_lost: bool) {
        self.is_lost.store(is_lost, Ordering::Relaxed);
    }
}

type T = HostTensor;

impl Backend for Device {
    type Tensor = T;

    fn name(&self) -> String {
        "device".into()
    }

    fn seed(&self, _: u64) {}

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn upload(&self, tensor: &T) -> Result<T> {
        Ok(tensor.clone())
    }

    fn read_many(&self, tensors: &[T]) -> Result<Vec<T>> {
        ensure!(!self.is_lost.load(Ordering::Relaxed), "the device is lost");
        self.reads.lock().unwrap().push(tensors.iter().map(T::len).sum());
        Ok(tensors.to_vec())
    }

    fn is_cpu(&self) -> bool {
        self.is_cpu
    }

    fn axpby(&self, a: f64, x: &T, b: f64, y: &T) -> Result<T> {
        self.host.axpby(a, x, b, y)
    }

    fn count_non_finite(&self, x: &T) -> Result<T> {
        self.host.count_non_finite(x)
    }

    fn max(&self, x: &T, axis: usize) -> Result<T> {
        self.host.max(x, axis)
    }

    fn argmax(&self, x: &T, axis: usize) -> Result<T> {
        self.host.argmax(x, axis)
    }

    fn label_ranks(&self, scores: &T, labels: &T, axis: usize) -> Result<T> {
        self.host.label_ranks(scores, labels, axis)
    }

    fn log_likelihoods(&self, logits: &T, labels: &T, axis: usize) -> Result<T> {
        self.host.log_likelihoods(logits, labels, axis)
    }

    fn row_distances(&self, x: &T, y: &T, distance: Distance) -> Result<T> {
        self.host.row_distances(x, y, distance)
    }
}

use firebox_core::{Backend, Persist, Result, Value};

use crate::derived::formula;
use crate::{Derived, Input, Zip};

/// A formula with its totals, which live in main memory. A [`Meter`](crate::Meter) updates it.
///
/// A mean over samples needs only [`MeanOf`](crate::MeanOf). Anything else takes four methods:
///
/// ```
/// use firebox_core::{Host, Result, Value, persist_fields};
/// use firebox_metrics::{Input, Meter, Metric};
///
/// #[derive(Clone, Default)]
/// struct WorstError { worst: f64 }
/// persist_fields!(WorstError { worst });
///
/// impl Metric for WorstError {
///     fn accumulate(&mut self, batch: &Input) -> Result<()> {
///         let errors = batch.pairs()?.map(|(prediction, target)| (prediction - target).abs());
///         self.worst = errors.fold(self.worst, f64::max);
///         Ok(())
///     }
///     fn merge(&mut self, other: &Self) -> Result<()> {
///         self.worst = self.worst.max(other.worst);
///         Ok(())
///     }
///     fn compute(&self) -> Result<Value> { Ok(self.worst.into()) }
///     fn reset(&mut self) { self.worst = 0.0 }
/// }
///
/// let mut worst = Meter::new(Host::new(), WorstError::default())?;
/// worst.update((vec![1.0, 5.0], vec![1.5, 2.0]))?;
/// assert_eq!(worst.compute()?, Value::Scalar(3.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub trait Metric: Clone + Persist {
    /// Adds a batch, as [`reduce`](Self::reduce) left it, to the totals.
    ///
    /// A batch that is refused should leave the totals as they were.
    fn accumulate(&mut self, batch: &Input) -> Result<()>;

    /// Adds the totals of the same metric over other samples.
    fn merge(&mut self, other: &Self) -> Result<()>;

    /// The value over all samples so far.
    ///
    /// Where there is none, the error should be [`Empty`](crate::ErrorKind::Empty) or
    /// [`Undefined`](crate::ErrorKind::Undefined).
    fn compute(&self) -> Result<Value>;

    /// Forgets all samples, and keeps the settings.
    fn reset(&mut self);

    /// The name that errors give. It defaults to that of the type.
    fn name(&self) -> &str {
        let path = std::any::type_name::<Self>();
        let path = path.split('<').next().unwrap_or(path);
        path.rsplit("::").next().unwrap_or(path)
    }

    /// A name for each number of a value that is a list; by default none.
    ///
    /// An engine then publishes each number on its own, as `<name>/<element's name>`. In such a list a
    /// NaN stands for a number that has no value.
    fn element_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Checks the settings, once, before the first batch.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Shrinks a batch on the device. Only what this returns is read; by default, everything.
    ///
    /// It may run many batches ahead of [`accumulate`](Self::accumulate), so it must depend on the
    /// settings alone and not on the totals.
    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        let _ = backend;
        Ok(batch)
    }

    /// A metric whose value is any function of this one's.
    ///
    /// ```
    /// use firebox_core::{Error, Value};
    /// use firebox_metrics::{Average, Metric, Recall};
    ///
    /// let worst_recall = Recall::new().average(Average::PerClass).derive(|value| match value {
    ///     Value::Vector(recalls) => Ok(recalls.into_iter().fold(1.0, f64::min).into()),
    ///     _ => Err(Error::new("expected a recall for each class")),
    /// });
    /// ```
    fn derive(
        self,
        formula: impl Fn(Value) -> Result<Value> + Send + Sync + 'static,
    ) -> Derived<Self> {
        Derived::new(self, formula)
    }

    /// A metric that passes each number of this one's value through `formula`.
    ///
    /// ```
    /// use firebox_metrics::{Accuracy, Metric};
    ///
    /// let error_rate = Accuracy::new().map(|accuracy| 1.0 - accuracy);
    /// ```
    fn map(self, formula: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Derived<Self> {
        Derived::elementwise(self, formula)
    }

    /// A metric that is one number of this one's list, such as one class's recall.
    fn element(self, index: usize) -> Derived<Self> {
        self.derive(move |value| formula::element(&value, index))
    }

    /// A metric that gives each batch to this one and `other`, and combines their values number by
    /// number. A batch that either refuses is counted by neither.
    ///
    /// For that, the totals of `other` are kept twice, so the one with large totals goes first.
    ///
    /// ```
    /// use firebox_metrics::{Metric, Precision, Recall};
    ///
    /// let g_measure = Precision::new().zip(Recall::new(), |p, r| (p * r).sqrt());
    /// ```
    fn zip<M: Metric>(
        self,
        other: M,
        formula: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Zip<Self, M> {
        Zip::new(format!("{} with {}", self.name(), other.name()), self, other, formula)
    }
}

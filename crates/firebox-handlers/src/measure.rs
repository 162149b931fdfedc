use std::fmt;

use firebox_core::{Backend, BoxError, Error, Persist, Record, Result, Value, warning};
use firebox_dist::Communicator;
use firebox_engine::{Attachment, Cx, Metrics, Outcome, Stage, Start};
use firebox_events::{
    EPOCH_COMPLETED, EPOCH_STARTED, ITERATION_COMPLETED, SNAPSHOT_STARTED, TERMINATE, Trigger,
};
use firebox_metrics::{ErrorKind, Input, IntoInput, Meter, Metric, RunningAverage};

use crate::ending::ends_in_first_epoch;

type Pick<B, O> = Box<dyn FnMut(&O) -> Result<Input<<B as Backend>::Tensor>, BoxError>>;

/// Feeds each output `O` of the step to a metric `M`, and publishes its value under a name.
///
/// The function that picks the metric's input may be a method, such as
/// [`Supervised::pair`](crate::Supervised::pair). A closure that looks into the output must name
/// its type, as in `|out: &Supervised<_>|`.
///
/// - The device is read only when a value or a checkpoint needs it; see [`Meter`].
/// - Checkpoints keep the totals, and can be resumed on another number of ranks.
/// - Ranks merge their totals once, at the end of an epoch, and all publish that value. Until then
///   a per-batch or running value is that of the rank's own share. Filler batches are not counted.
/// - The numbers of a list that have [names](Metric::element_names) are published one by one, as in
///   `coco/ap50`.
/// - A metric that is empty or undefined gives a warning and no value. Bad input is an error.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Measure;
/// use firebox_metrics::{Mae, Mean};
///
/// struct Output { guess: f64, truth: f64 }
///
/// let mut engine = Engine::new(Host::new(), (), |_, &truth| Ok(Output { guess: 2.0, truth }));
/// engine.attach(Measure::per_epoch("error", Mae::new(), |out: &Output| (out.guess, out.truth)))?;
/// engine.attach(Measure::running("truth", Mean::new(), |out: &Output| out.truth).alpha(0.75))?;
/// engine.run([1.0, 5.0], Limit::epochs(1))?;
/// assert_eq!(engine.state().metrics().scalar("error"), Some(2.0));
/// assert_eq!(engine.state().metrics().scalar("truth"), Some(2.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Measure<B: Backend, M, O> {
    name: String,
    span: Span,
    metric: M,
    pick: Pick<B, O>,
    /// `None` until the engine binds it to a backend.
    totals: Option<Totals<B, M>>,
    /// Whether a batch has come since a per-batch or running value was published.
    is_stale: bool,
    /// Whether the next missing value is worth a warning: on rank 0, once an epoch and at its end.
    warns: bool,
}

/// The batches that a value covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Span {
    Batch,
    Epoch,
    Run,
}

impl<B: Backend, M: Metric, O> Measure<B, M, O> {
    /// The value over each epoch, published when it completes. An epoch that the end of the run
    /// cuts short has none.
    pub fn per_epoch<I: IntoInput<B::Tensor, Via>, Via>(
        name: impl Into<String>,
        metric: M,
        mut pick: impl FnMut(&O) -> I + 'static,
    ) -> Self {
        Self::try_per_epoch(name, metric, move |output: &O| Ok(pick(output)))
    }

    /// Like [`per_epoch`](Self::per_epoch), for a `pick` that can fail. Its error ends the run.
    ///
    /// ```
    /// use firebox_core::Host;
    /// use firebox_engine::{Engine, Limit};
    /// use firebox_handlers::Measure;
    /// use firebox_metrics::Mean;
    ///
    /// let mut engine = Engine::new(Host::new(), (), |_, answer: &&str| Ok(answer.to_string()));
    /// let parse = |answer: &String| Ok(answer.parse::<f64>()?);
    /// engine.attach(Measure::try_per_epoch("answer", Mean::new(), parse))?;
    /// engine.run(["1", "2"], Limit::epochs(1))?;
    /// assert_eq!(engine.state().metrics().scalar("answer"), Some(1.5));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    pub fn try_per_epoch<I: IntoInput<B::Tensor, Via>, Via>(
        name: impl Into<String>,
        metric: M,
        pick: impl FnMut(&O) -> Result<I, BoxError> + 'static,
    ) -> Self {
        Self::new(name.into(), Span::Epoch, metric, pick)
    }

    /// The value over the latest batch, published when someone asks for [`Cx::metrics`].
    pub fn per_batch<I: IntoInput<B::Tensor, Via>, Via>(
        name: impl Into<String>,
        metric: M,
        mut pick: impl FnMut(&O) -> I + 'static,
    ) -> Self {
        Self::try_per_batch(name, metric, move |output: &O| Ok(pick(output)))
    }

    /// Like [`per_batch`](Self::per_batch), for a `pick` that can fail. Its error ends the run.
    pub fn try_per_batch<I: IntoInput<B::Tensor, Via>, Via>(
        name: impl Into<String>,
        metric: M,
        pick: impl FnMut(&O) -> Result<I, BoxError> + 'static,
    ) -> Self {
        Self::new(name.into(), Span::Batch, metric, pick)
    }

    fn new<I: IntoInput<B::Tensor, Via>, Via>(
        name: String,
        span: Span,
        metric: M,
        mut pick: impl FnMut(&O) -> Result<I, BoxError> + 'static,
    ) -> Self {
        let pick = Box::new(move |output: &O| Ok(Input::new(pick(output)?)));
        Self { name, span, metric, pick, totals: None, is_stale: false, warns: false }
    }

    fn meter(&mut self) -> Result<&mut Meter<B, M>> {
        let meter = self.totals.as_mut().map(|totals| &mut totals.meter);
        meter.ok_or_else(|| Error::new("it has not been bound to a backend"))
    }

    /// Empties the totals if they cover the span that is over.
    fn forget(&mut self, over: Span) -> Result<()> {
        if self.span == over {
            self.meter()?.reset();
        }
        Ok(())
    }

    fn count(&mut self, output: Option<&O>) -> Result<()> {
        self.is_stale = self.span != Span::Epoch;
        self.forget(Span::Batch)?;
        let Some(input) = output.map(&mut self.pick) else { return Ok(()) };
        self.meter()?.update(input?)
    }

    /// The value over all ranks. This rank's totals stay its own, so nothing is merged twice.
    fn close_epoch(&mut self, communicator: &Communicator) -> Result<Option<Value>> {
        let label = format!("metric {}", self.name);
        let meter = self.meter()?;
        let computed = match communicator.size() {
            1 => meter.compute(),
            _ => merged(meter, communicator, &label)?.compute(),
        };
        // Later checkpoints need not carry the totals, which may hold every sample.
        self.forget(Span::Epoch)?;
        self.warns = communicator.rank() == 0;
        self.value_to_publish(computed)
    }

    fn value_to_publish(&mut self, computed: Result<Value>) -> Result<Option<Value>> {
        let value = match computed {
            Err(why) if ErrorKind::of(&why).is_some_and(ErrorKind::is_missing_value) => {
                if std::mem::take(&mut self.warns) {
                    warning!("the metric `{}` has no value: {why}", self.name);
                }
                None
            }
            computed => Some(computed?),
        };
        self.is_stale = false;
        Ok(value)
    }

    /// Gives `publish` each name of this metric, with its part of `value` if it has one.
    fn distribute(&self, value: Option<Value>, mut publish: impl FnMut(&str, Option<Value>)) {
        let names = self.metric.element_names();
        let numbers = match value {
            Some(Value::Vector(numbers)) if !names.is_empty() && numbers.len() == names.len() => {
                numbers
            }
            None if !names.is_empty() => vec![f64::NAN; names.len()],
            whole => return publish(&self.name, whole),
        };
        for (element, number) in names.iter().zip(numbers) {
            publish(
                &format!("{}/{element}", self.name),
                (!number.is_nan()).then_some(number.into()),
            );
        }
    }
}

impl<B: Backend, M: Metric, O> Measure<B, RunningAverage<M>, O> {
    /// A [`RunningAverage`] of the values of all batches of the run, published when someone asks
    /// for [`Cx::metrics`].
    pub fn running<I: IntoInput<B::Tensor, Via>, Via>(
        name: impl Into<String>,
        metric: M,
        mut pick: impl FnMut(&O) -> I + 'static,
    ) -> Self {
        Self::try_running(name, metric, move |output: &O| Ok(pick(output)))
    }

    /// Like [`running`](Self::running), for a `pick` that can fail. Its error ends the run.
    pub fn try_running<I: IntoInput<B::Tensor, Via>, Via>(
        name: impl Into<String>,
        metric: M,
        pick: impl FnMut(&O) -> Result<I, BoxError> + 'static,
    ) -> Self {
        Self::new(name.into(), Span::Run, RunningAverage::of(metric), pick)
    }

    /// The weight of the past, in `(0, 1]`. The default is 0.98.
    #[must_use]
    pub fn alpha(self, alpha: f64) -> Self {
        Self { metric: self.metric.alpha(alpha), ..self }
    }
}

impl<B: Backend, M: Metric, U, T, O> Attachment<B, U, T, O> for Measure<B, M, O> {
    fn name(&self) -> String {
        format!("measure {}", self.name)
    }

    fn trigger(&self) -> Trigger {
        EPOCH_STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED | TERMINATE | SNAPSHOT_STARTED
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn bind(&mut self, backend: &B) -> Result<()> {
        let meter = Meter::new(backend.clone(), self.metric.clone())?;
        self.totals = Some(Totals { meter, span: self.span });
        Ok(())
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        self.is_stale = false;
        self.warns = cx.communicator().rank() == 0;
        if start == Start::Fresh {
            self.meter()?.reset();
        }
        // A handler that looks for it before its first value must not take the name for a typo.
        self.distribute(None, |name, _| {
            if cx.state().metrics().get(name).is_none() {
                cx.remove_metric(name);
            }
        });
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let event = cx.event();
        if event == Some(ITERATION_COMPLETED) {
            return self.count(cx.output().filter(|_| !cx.is_filler()));
        }
        // A bad value among the waiting batches must be neither saved nor dropped unseen.
        self.meter()?.flush()?;
        if event == Some(EPOCH_STARTED) {
            self.warns = cx.communicator().rank() == 0;
            self.forget(Span::Epoch)?;
        } else if event == Some(EPOCH_COMPLETED) {
            let value = self.close_epoch(cx.communicator())?;
            self.distribute(value, |name, value| match value {
                Some(value) => cx.set_metric(name, value),
                None => cx.remove_metric(name),
            });
        }
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        if self.span == Span::Epoch && ends_in_first_epoch(cx, outcome) {
            warning!(
                "the metric `{}` has no value: the run ended inside its first epoch",
                self.name
            );
        }
        Ok(())
    }

    fn settle(&mut self, metrics: &mut Metrics) -> Result<()> {
        if self.is_stale {
            let computed = self.meter()?.compute();
            let value = self.value_to_publish(computed)?;
            self.distribute(value, |name, value| match value {
                Some(value) => metrics.set(name, value),
                None => metrics.remove(name),
            });
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(self.totals.as_mut()?)
    }
}

impl<B: Backend, M, O> fmt::Debug for Measure<B, M, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Measure").field("name", &self.name).field("span", &self.span).finish()
    }
}

/// The totals of all ranks. Every rank adds them in the same order, and so gets the same bits.
fn merged<B: Backend, M: Metric>(
    own: &Meter<B, M>,
    communicator: &Communicator,
    label: &str,
) -> Result<Meter<B, M>> {
    let gathered = communicator.all_gather(label, &own.save()?.to_bytes()?)?;
    let records = gathered.into_iter().map(|bytes| Record::from_bytes(&bytes));
    let records: Vec<_> = records.collect::<Result<_>>()?;
    let mut merged = own.clone();
    merged.load_from_ranks(&Vec::from_iter(&records), 0)?;
    Ok(merged)
}

/// What a checkpoint keeps of a [`Measure`].
struct Totals<B: Backend, M> {
    meter: Meter<B, M>,
    span: Span,
}

impl<B: Backend, M: Metric> Persist for Totals<B, M> {
    fn save(&self) -> Result<Record> {
        self.meter.save()
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.meter.load(record)
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        // Counts must go to one rank only, but every rank goes on from the same average.
        self.meter.load_from_ranks(records, if self.span == Span::Run { 0 } else { rank })
    }
}

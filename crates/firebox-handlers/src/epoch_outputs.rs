use std::fmt;

use firebox_core::{Backend, BoxError, Error, Persist, Result, Tensor, warning};
use firebox_engine::{Attachment, Cx, Metrics, Outcome, Stage, Start};
use firebox_events::{EPOCH_COMPLETED, EPOCH_STARTED, ITERATION_COMPLETED, Trigger};
use firebox_metrics::{Input, IntoInput};

use crate::ending::ends_in_first_epoch;
use crate::{Outputs, Select};

/// How much may wait on the device to be read.
const MAX_UNREAD_BATCHES: usize = 256;
const MAX_UNREAD_BYTES: usize = 16 << 20;

type Consumer<B, U, T, O> =
    Box<dyn FnMut(&mut Cx<'_, B, U, T, O>, &Outputs) -> Result<(), BoxError>>;

/// Keeps tensors from each output of the current epoch in main memory, and in checkpoints.
///
/// The device is read for many batches at once. Each rank keeps its own outputs; after a resume on
/// another number of ranks, rank 0 has all that came before.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::EpochOutputs;
///
/// let mut engine = Engine::new(Host::new(), (), |_, x: &f64| Ok(vec![*x, -x]));
/// let kept = engine.attach(EpochOutputs::new("signs", Vec::<f64>::clone))?;
/// engine.run([1.0, 2.0], Limit::epochs(3))?;
/// let all = engine.attachment(kept).unwrap().outputs().joined(0)?;
/// assert_eq!(all.to_f64s(), [1.0, -1.0, 2.0, -2.0]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct EpochOutputs<B: Backend, U, T, O> {
    name: String,
    select: Select<B, O>,
    consumer: Option<Consumer<B, U, T, O>>,
    outputs: Outputs,
    backend: Option<B>,
    unread: Vec<Vec<B::Tensor>>,
    unread_bytes: usize,
}

impl<B: Backend, U, T, O> EpochOutputs<B, U, T, O> {
    /// Keeps the tensor, or the tuple of tensors, that `select` takes from each output.
    pub fn new<I: IntoInput<B::Tensor, Via>, Via>(
        name: &str,
        mut select: impl FnMut(&O) -> I + 'static,
    ) -> Self {
        Self {
            name: format!("epoch outputs {name}"),
            select: Box::new(move |output| Input::new(select(output))),
            consumer: None,
            outputs: Outputs::default(),
            backend: None,
            unread: Vec::new(),
            unread_bytes: 0,
        }
    }

    /// Hands the outputs to `consumer` at the end of each epoch, in time to publish metrics.
    #[must_use]
    pub fn after_epoch(
        self,
        consumer: impl FnMut(&mut Cx<'_, B, U, T, O>, &Outputs) -> Result<(), BoxError> + 'static,
    ) -> Self {
        Self { consumer: Some(Box::new(consumer)), ..self }
    }

    /// The outputs of the latest epoch, as far as it went.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    fn add(&mut self, backend: &B, output: &O) -> Result<()> {
        let parts = (self.select)(output);
        let parts = (0..parts.part_count()).map(|index| parts.on_device(backend, index));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let bytes = |part: &B::Tensor| part.shape().iter().product::<usize>() * part.dtype().size();
        self.unread_bytes += parts.iter().map(bytes).sum::<usize>();
        self.unread.push(parts);
        if self.unread.len() >= MAX_UNREAD_BATCHES || self.unread_bytes >= MAX_UNREAD_BYTES {
            self.read()?;
        }
        Ok(())
    }

    fn read(&mut self) -> Result<()> {
        let Some(backend) = self.backend.as_ref().filter(|_| !self.unread.is_empty()) else {
            return Ok(());
        };
        let mut read = backend.read_many(&self.unread.concat())?.into_iter();
        let batches = self.unread.drain(..).map(|parts| read.by_ref().take(parts.len()).collect());
        self.outputs.0.extend(batches);
        self.unread_bytes = 0;
        Ok(())
    }

    fn forget_unread(&mut self) {
        (self.unread, self.unread_bytes) = (Vec::new(), 0);
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for EpochOutputs<B, U, T, O> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn trigger(&self) -> Trigger {
        EPOCH_STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.outputs)
    }

    fn bind(&mut self, backend: &B) -> Result<()> {
        self.backend = Some(backend.clone());
        Ok(())
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        // Only a run that failed leaves unread outputs behind.
        self.forget_unread();
        if start == Start::Fresh {
            self.outputs.0.clear();
        }
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        if cx.event() == Some(EPOCH_STARTED) {
            self.forget_unread();
            self.outputs.0.clear();
        } else if cx.event() == Some(EPOCH_COMPLETED) {
            self.read()?;
            if let Some(consumer) = &mut self.consumer {
                consumer(cx, &self.outputs)?;
            }
        } else if let Some(output) = cx.output().filter(|_| !cx.is_filler()) {
            self.add(cx.backend(), output)?;
        }
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        if self.consumer.is_some() && ends_in_first_epoch(cx, outcome) {
            warning!(
                "`{}` were never handed over: the run ended inside its first epoch",
                self.name
            );
        }
        Ok(())
    }

    fn settle(&mut self, _: &mut Metrics) -> Result<()> {
        self.read()
    }
}

impl<B: Backend, U, T, O> fmt::Debug for EpochOutputs<B, U, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EpochOutputs").field("name", &self.name).finish_non_exhaustive()
    }
}

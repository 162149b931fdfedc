//! Replays recorded metric cases through the public API.

mod batch;
mod build;
mod case;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use firebox::metrics::MetricError;
use firebox::{Backend, Host, HostTensor, Record, Result, Value};

use self::batch::Batch;
use self::build::AnyMeter;
pub use self::case::Case;
use self::case::Expectation;
use crate::Verdict;

/// Replays each case of a file on the host, in every [`Way`].
pub fn replay_file(file: &Path) -> anyhow::Result<Vec<Verdict>> {
    let replay = Replay::on(Host::new());
    Ok(read(file)?.iter().map(|case| replay.judge(case, &Way::ALL)).collect())
}

/// The cases of a file, one a line.
pub fn read(file: &Path) -> anyhow::Result<Vec<Case>> {
    let text = std::fs::read_to_string(file).context("cannot read it")?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let parse = |(number, line)| serde_json::from_str(line).context(format!("line {number}"));
    lines.map(parse).collect()
}

/// A way to feed a case's samples that must give its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The batches as they are. It is the only way for a case that expects an error.
    Straight,
    /// Each batch is halved, and the halves are dealt to two of three parts, which are merged.
    Merged {
        /// The part that gets nothing.
        empty: usize,
    },
    /// The totals move to a new meter half-way, which must change no bit.
    Restored,
    /// A second pass, after a reset.
    Reset,
}

impl Way {
    /// Each way, with the empty part both as the one merged into and as one merged from.
    pub const ALL: [Self; 5] = [
        Self::Straight,
        Self::Merged { empty: 0 },
        Self::Merged { empty: 1 },
        Self::Restored,
        Self::Reset,
    ];
}

type Upload<B> = Box<dyn Fn(&HostTensor) -> Result<<B as Backend>::Tensor>>;

/// Runs cases on a backend.
#[expect(missing_debug_implementations, reason = "it holds a closure")]
pub struct Replay<B: Backend> {
    backend: B,
    upload: Upload<B>,
}

impl<B: Backend> Replay<B> {
    /// With the tensors that the backend itself makes.
    pub fn on(backend: B) -> Self {
        Self::with_tensors(backend.clone(), move |tensor| backend.upload(tensor))
    }

    /// With the tensors that `upload` makes.
    pub fn with_tensors(
        backend: B,
        upload: impl Fn(&HostTensor) -> Result<B::Tensor> + 'static,
    ) -> Self {
        Self { backend, upload: Box::new(upload) }
    }

    /// Whether `case` holds in each of `ways`.
    pub fn judge(&self, case: &Case, ways: &[Way]) -> Verdict {
        let checked = ways.iter().try_for_each(|&way| {
            self.check(case, way).with_context(|| format!("{way:?} on {}", self.backend.name()))
        });
        Verdict { name: case.name.clone(), failure: checked.err().map(|why| format!("{why:#}")) }
    }

    fn check(&self, case: &Case, way: Way) -> anyhow::Result<()> {
        let expected = match &case.expect {
            Expectation::Value { value, .. } => value,
            Expectation::Error { error } if way == Way::Straight => {
                return check_refusal(self.straight(case), error);
            }
            Expectation::Error { .. } => return Ok(()),
        };
        let value = match way {
            Way::Straight => self.straight(case),
            Way::Merged { .. } if case.depends_on_batching() => return Ok(()),
            Way::Merged { empty } => self.merged(case, empty),
            Way::Restored => self.restored(case),
            Way::Reset => self.after_reset(case),
        };
        case.tol.check(&value?, expected)
    }

    fn straight(&self, case: &Case) -> anyhow::Result<Value> {
        let Expectation::Value { after_each: Some(expected), .. } = &case.expect else {
            return Ok(self.meter(case, &case.batches)?.compute()?);
        };
        ensure!(expected.len() == case.batches.len(), "`after_each` needs a value for each batch");
        let mut meter = self.meter(case, [])?;
        for (number, (batch, expected)) in (1..).zip(case.batches.iter().zip(expected)) {
            self.feed(case, &mut *meter, [batch])?;
            case.tol.check(&meter.compute()?, expected).context(format!("after batch {number}"))?;
        }
        Ok(meter.compute()?)
    }

    fn merged(&self, case: &Case, empty: usize) -> anyhow::Result<Value> {
        let pieces = case.pieces();
        let hand = |first| self.meter(case, pieces.iter().skip(first).step_by(2));
        let mut parts = vec![hand(0)?, hand(1)?];
        parts.insert(empty, self.meter(case, [])?);
        let mut whole = parts.remove(0);
        parts.iter().try_for_each(|part| whole.merge(&**part))?;
        Ok(whole.compute()?)
    }

    fn restored(&self, case: &Case) -> anyhow::Result<Value> {
        let pieces = case.pieces();
        let (before, after) = pieces.split_at(pieces.len() / 2);
        let mut unbroken = self.meter(case, before)?;
        // It has totals of its own, which the load must replace.
        let mut restored = self.meter(case, after)?;
        restored.load(&Record::from_bytes(&unbroken.save()?.to_bytes()?)?)?;
        self.feed(case, &mut *unbroken, after)?;
        self.feed(case, &mut *restored, after)?;
        let (value, unbroken) = (restored.compute()?, unbroken.compute()?);
        // As text, a NaN equals itself.
        ensure!(value.to_string() == unbroken.to_string(), "got {value}, but {unbroken} unbroken");
        Ok(value)
    }

    fn after_reset(&self, case: &Case) -> anyhow::Result<Value> {
        // Only some of the samples, since counting all twice would leave most values as they are.
        let mut meter = self.meter(case, case.pieces().iter().step_by(2))?;
        meter.reset();
        self.feed(case, &mut *meter, &case.batches)?;
        Ok(meter.compute()?)
    }

    /// A new meter that has seen `batches`.
    fn meter<'c>(
        &self,
        case: &Case,
        batches: impl IntoIterator<Item = &'c Batch>,
    ) -> anyhow::Result<Box<dyn AnyMeter<B>>> {
        let mut meter = build::meter(&self.backend, &case.metric, &case.params)?;
        self.feed(case, &mut *meter, batches)?;
        Ok(meter)
    }

    fn feed<'c>(
        &self,
        case: &Case,
        meter: &mut dyn AnyMeter<B>,
        batches: impl IntoIterator<Item = &'c Batch>,
    ) -> Result<()> {
        batches
            .into_iter()
            .try_for_each(|batch| meter.update(batch.input(&case.metric, &*self.upload)?))
    }
}

fn check_refusal(outcome: anyhow::Result<Value>, kind: &str) -> anyhow::Result<()> {
    let error = match outcome {
        Ok(value) => bail!("got {value}, expected the error `{kind}`"),
        Err(error) => error,
    };
    let Some(typed) = error.downcast_ref().and_then(firebox::Error::find::<MetricError>) else {
        return Err(error);
    };
    ensure!(typed.kind().to_string() == kind, "got `{}` ({error}), not `{kind}`", typed.kind());
    ensure!(typed.metric().is_some(), "the error names no metric: {error}");
    Ok(())
}

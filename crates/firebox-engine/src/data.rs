use std::fmt;

use firebox_core::{BoxError, Result, ensure};

use crate::{Position, Source, Stream};

/// What an engine runs on.
///
/// | To run on | pass | Each pass |
/// |---|---|---|
/// | a collection, a range or any iterator that is `Clone` | itself | starts again |
/// | any other iterator | `&mut` to it, or [`Data::once`] | goes on where it was |
/// | something that can be read again, such as a file | [`Data::stream`] | starts again |
/// | endless random batches | [`Data::generate`] | never ends |
/// | a loader or another [`Source`] | itself | is up to the source |
/// | nothing | [`Data::none`] | never ends |
///
/// With several ranks only a loader deals out shares; everything else is each rank's own data.
pub struct Data<'e, T> {
    pub(crate) source: Box<dyn Source<T> + 'e>,
    pub(crate) is_none: bool,
    label: Option<String>,
}

impl<'e, T> Data<'e, T> {
    fn new(source: impl Source<T> + 'e) -> Self {
        Self { source: Box::new(source), is_none: false, label: None }
    }

    /// No data. The step gets the default batch, usually `()`, and no fetch event fires. The run
    /// needs an [epoch length](crate::Limit::epoch_length).
    pub fn none() -> Self
    where
        T: Default + 'e,
    {
        Self { is_none: true, ..Self::once(std::iter::repeat_with(T::default)) }
    }

    /// An iterator that is read only once. A resume reads past the batches that were used.
    pub fn once(batches: impl IntoIterator<Item = T, IntoIter: 'e>) -> Self {
        Self::new(Once { batches: Some(batches.into_iter()), taken: 0 })
    }

    /// Batches of unknown number, which `open` yields anew for each pass. A resume reads past the
    /// batches that were used.
    pub fn stream<I>(open: impl FnMut() -> I + 'e) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: 'e>,
    {
        Self::replay(open, None)
    }

    /// Endless batches, each made from a random stream of its own that depends on the seed, the
    /// rank and its position. A resume skips nothing.
    pub fn generate(make: impl FnMut(&mut Stream) -> Result<T, BoxError> + 'e) -> Self {
        Self::new(Generate { make, position: Position::default() })
    }

    /// Adds to the description by which a checkpoint tells this data from other data.
    #[must_use]
    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    fn replay<I>(mut open: impl FnMut() -> I + 'e, len: Option<u64>) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: 'e>,
    {
        Self::new(Replay { open: move || open().into_iter(), batches: None, len })
    }

    pub(crate) fn identity(&self) -> String {
        let identity = if self.is_none { "none".into() } else { self.source.identity() };
        match &self.label {
            Some(label) => format!("{identity} ({label})"),
            None => identity,
        }
    }
}

impl<T> fmt::Debug for Data<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Data").field(&self.identity()).finish()
    }
}

/// Anything that can become [`Data`]. `Kind` is inferred; it only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not data with batches of type `{T}`",
    note = "pass a collection, a `Clone` iterator or a loader; wrap other iterators in `Data::once`"
)]
pub trait IntoData<'e, T, Kind> {
    /// Converts to [`Data`].
    fn into_data(self) -> Data<'e, T>;
}

mod kind {
    #![allow(unreachable_pub, missing_debug_implementations, reason = "named only by inference")]

    pub enum Data {}
    pub enum Source {}
    pub enum Collection {}
    pub enum Iterator {}
}

impl<'e, T> IntoData<'e, T, kind::Data> for Data<'e, T> {
    fn into_data(self) -> Self {
        self
    }
}

impl<'e, T, S: Source<T> + 'e> IntoData<'e, T, kind::Source> for S {
    fn into_data(self) -> Data<'e, T> {
        Data::new(self)
    }
}

impl<'e, T, C> IntoData<'e, T, kind::Collection> for C
where
    C: IntoIterator<Item = T, IntoIter: 'e> + Clone + 'e,
{
    fn into_data(self) -> Data<'e, T> {
        match self.clone().into_iter().size_hint() {
            (usize::MAX, None) => Data::once(self),
            (least, most) => {
                Data::replay(move || self.clone(), (most == Some(least)).then_some(least as u64))
            }
        }
    }
}

impl<'e, T, I: Iterator<Item = T>> IntoData<'e, T, kind::Iterator> for &'e mut I {
    fn into_data(self) -> Data<'e, T> {
        Data::once(self)
    }
}

fn skip(batches: &mut impl Iterator, count: u64) -> Result<()> {
    if let Some(last) = count.checked_sub(1) {
        let found = usize::try_from(last).ok().and_then(|last| batches.nth(last));
        ensure!(found.is_some(), "the data ends before the {count} batches that were already used");
    }
    Ok(())
}

struct Replay<F, I> {
    open: F,
    batches: Option<I>,
    len: Option<u64>,
}

impl<F: FnMut() -> I, I: Iterator> Source<I::Item> for Replay<F, I> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.close();
        skip(self.batches.insert((self.open)()), position.offset)
    }

    #[inline]
    fn next(&mut self) -> Result<Option<I::Item>> {
        Ok(self.batches.as_mut().and_then(Iterator::next))
    }

    fn len(&self, _: &Position) -> Option<u64> {
        self.len
    }

    fn identity(&self) -> String {
        self.len.map_or_else(|| "a stream".into(), |len| format!("a collection of {len} batches"))
    }

    fn close(&mut self) {
        self.batches = None;
    }
}

struct Once<I> {
    batches: Option<I>,
    taken: u64,
}

impl<I: Iterator> Source<I::Item> for Once<I> {
    fn open(&mut self, position: &Position) -> Result<()> {
        if let Some(batches) = &mut self.batches {
            skip(batches, position.taken.saturating_sub(self.taken))?;
        }
        self.taken = self.taken.max(position.taken);
        Ok(())
    }

    #[inline]
    fn next(&mut self) -> Result<Option<I::Item>> {
        let batch = self.batches.as_mut().and_then(Iterator::next);
        self.taken += u64::from(batch.is_some());
        Ok(batch)
    }

    fn identity(&self) -> String {
        "an iterator".into()
    }

    fn close(&mut self) {
        self.batches = None;
    }
}

struct Generate<F> {
    make: F,
    position: Position,
}

impl<T, F: FnMut(&mut Stream) -> Result<T, BoxError>> Source<T> for Generate<F> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.position = *position;
        Ok(())
    }

    fn next(&mut self) -> Result<Option<T>> {
        let Position { seed, rank, pass, offset, .. } = self.position;
        self.position.offset += 1;
        Ok(Some((self.make)(&mut Stream::new(seed, "generate", [rank as u64, pass, offset]))?))
    }

    fn identity(&self) -> String {
        "generated batches".into()
    }
}

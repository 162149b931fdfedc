//! The sources behind [`Data`](crate::Data)'s constructors.

use firebox_core::{BoxError, Result, bail, ensure};

use crate::{Position, Source, Stream};

fn skip(batches: &mut impl Iterator, count: u64) -> Result<()> {
    if let Some(last) = count.checked_sub(1) {
        let found = usize::try_from(last).ok().and_then(|last| batches.nth(last));
        ensure!(found.is_some(), "the data ends before the {count} batches that were already used");
    }
    Ok(())
}

/// Starts again with each pass. It cannot seek, so its reader skips the used batches.
pub(crate) struct Restarting<F, I> {
    open: F,
    batches: Option<I>,
    len: Option<u64>,
}

impl<F, I> Restarting<F, I> {
    pub(crate) fn new(open: F, len: Option<u64>) -> Self {
        Self { open, batches: None, len }
    }
}

impl<T, F, I> Source<T> for Restarting<F, I>
where
    F: FnMut(&Position) -> Result<I, BoxError>,
    I: Iterator<Item = Result<T, BoxError>>,
{
    fn open(&mut self, position: &Position) -> Result<()> {
        self.close();
        self.batches = Some((self.open)(&Position { offset: 0, ..*position })?);
        Ok(())
    }

    #[inline]
    fn next(&mut self) -> Result<Option<T>> {
        Ok(self.batches.as_mut().and_then(Iterator::next).transpose()?)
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

/// Goes on where it was with each pass.
pub(crate) struct Onward<F, I> {
    /// Gives the iterator at its beginning, if it can still be had.
    begin: F,
    batches: Option<I>,
    taken: u64,
}

impl<F, I> Onward<F, I> {
    pub(crate) fn new(begin: F) -> Self {
        Self { begin, batches: None, taken: 0 }
    }
}

impl<F: FnMut() -> Option<I>, I: Iterator> Source<I::Item> for Onward<F, I> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.batches = self.batches.take().or_else(&mut self.begin);
        let Some(batches) = &mut self.batches else {
            bail!("an earlier run has dropped the iterator, which can be read only once");
        };
        skip(batches, position.taken.saturating_sub(self.taken))?;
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
        (self.batches, self.taken) = (None, 0);
    }
}

/// Makes each batch from its position alone.
pub(crate) struct Generate<F> {
    make: F,
    position: Position,
}

impl<F> Generate<F> {
    pub(crate) fn new(make: F) -> Self {
        Self { make, position: Position::default() }
    }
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

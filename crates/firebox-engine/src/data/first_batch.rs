use firebox_core::Result;
use firebox_core::internal::probe::Samples;

use crate::{Data, IntoData, Position, Source};

/// The length of a pass if the data does not tell its own.
const USUAL_LEN: u64 = 100;

/// The first batch of `data`, again and again.
pub fn first_batch_only<'e, T: 'e>(data: Data<'e, T>) -> Data<'e, T> {
    FirstBatch { data, start: Position::default() }.into_data()
}

struct FirstBatch<'e, T> {
    data: Data<'e, T>,
    start: Position,
}

impl<T> Source<T> for FirstBatch<'_, T> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.start = Position { pass: 0, offset: 0, taken: 0, ..*position };
        Ok(())
    }

    /// A batch cannot be cloned, so it is loaded anew.
    fn next(&mut self) -> Result<Option<T>> {
        self.data.source.open(&self.start)?;
        self.data.source.next()
    }

    fn len(&self, position: &Position) -> Option<u64> {
        self.data.source.len(position).or(Some(USUAL_LEN))
    }

    fn batch_size(&self) -> Option<usize> {
        self.data.source.batch_size()
    }

    fn samples(&self) -> Option<Samples> {
        self.data.source.samples()
    }

    fn identity(&self) -> String {
        format!("the first batch of {}", self.data.identity())
    }

    fn close(&mut self) {
        self.data.source.close();
    }
}

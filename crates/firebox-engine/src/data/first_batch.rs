use firebox_core::internal::probe::Samples;
use firebox_core::{Result, ensure};

use super::input::Opening;
use crate::{Data, IntoData, Position, Source};

/// The length of a pass if the data does not tell its own.
const USUAL_LEN: u64 = 100;

/// The first batch of `data`, again and again. The second fetch fails if `data` is an iterator that
/// can be read only once.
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
        let Data { source, opening, .. } = &mut self.data;
        if *opening == Opening::NeverBack {
            source.close();
            ensure!(
                source.open(&self.start).is_ok(),
                "the first batch cannot be repeated, since this iterator can be read only once: \
                 pass a collection, a `Clone` iterator or a loader"
            );
        } else {
            source.open(&self.start)?;
        }
        source.next()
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

#[cfg(test)]
mod tests {
    use firebox_core::Host;

    use super::*;
    use crate::{Engine, Limit};

    fn batches(data: Data<'_, u8>) -> Result<Vec<u8>> {
        let mut engine = Engine::new(Host::new(), Vec::new(), |cx, &batch: &u8| {
            cx.user.push(batch);
            Ok(())
        });
        engine.run(first_batch_only(data), Limit::iterations(3))?;
        Ok(engine.into_user())
    }

    #[test]
    fn no_later_batch_passes_for_the_first() {
        assert_eq!(batches([7, 8].into_data()).unwrap(), [7; 3]);
        assert_eq!(batches([7, 8].into_iter().cycle().into_data()).unwrap(), [7; 3]);
        let message = batches(Data::once([7, 8, 9])).unwrap_err().to_string();
        assert!(message.contains("the first batch cannot be repeated"), "{message}");
    }
}

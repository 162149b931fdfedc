//! Documents end to end, cut into sequences of one length.

use std::ops::Range;
use std::sync::Arc;

use firebox_core::{Result, ensure};

use crate::stream::cursor::Cursor;
use crate::stream::stage::{Input, Next, Open, Opening, Stage, StallGuard, Tag, misfit};

/// A sequence of tokens from one or more documents, which [`pack`](crate::DataStream::pack) makes.
///
/// ```
/// let mut packed = firebox_data::Packed::default();
/// (packed.tokens, packed.starts) = (vec![7, 0, 8, 9, 0, 5], vec![2, 5]);
/// assert_eq!(Vec::from_iter(packed.documents()), [0..2, 2..5, 5..6]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Packed {
    /// The tokens.
    pub tokens: Vec<u32>,
    /// Where in `tokens` a document begins. Whatever comes before the first of these is the rest of
    /// a document from the sequence before.
    pub starts: Vec<usize>,
}

impl Packed {
    /// The part of `tokens` that each document has, in order. Attention should stay within these.
    pub fn documents(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = || self.starts.iter().copied();
        let borders = [0].into_iter().chain(starts()).zip(starts().chain([self.tokens.len()]));
        borders.map(|(start, end)| start..end).filter(|part| !part.is_empty())
    }
}

pub(crate) struct Pack {
    /// None once it has ended.
    input: Option<Input<Vec<u32>>>,
    length: usize,
    /// After the last document that has been used up.
    before: Arc<Cursor>,
    /// The one after that, if it has been read, and how many of its tokens have been given out.
    document: Option<(Vec<u32>, Tag)>,
    given: usize,
    guard: StallGuard,
}

impl Pack {
    pub(crate) fn open(
        input: &Open<Vec<u32>>,
        length: usize,
        at: &Cursor,
        opening: Opening<'_>,
    ) -> Result<Self> {
        ensure!(length > 0, "a sequence must have 1 token or more, not 0");
        let (before, given) = match at {
            Cursor::Start => (Arc::default(), 0),
            Cursor::Pack { input, given } => (input.clone(), *given),
            _ => return Err(misfit()),
        };
        let (input, guard) = (Some(input(&before, opening)?), StallGuard::default());
        Ok(Self { input, length, before, document: None, given, guard })
    }

    /// The document to go on with, unless the input has ended.
    fn take_document(&mut self) -> Result<Option<(Vec<u32>, Tag)>> {
        let (None, Some(input)) = (&self.document, &mut self.input) else {
            return Ok(self.document.take());
        };
        match input.next()? {
            Next::Item(tokens, tag) => {
                self.guard.note(!tokens.is_empty(), &tag, "there has been no token to pack")?;
                Ok(Some((tokens, tag)))
            }
            Next::End(cursor) => {
                (self.input, self.before) = (None, Arc::new(cursor));
                Ok(None)
            }
        }
    }

    fn cursor(&self) -> Cursor {
        Cursor::Pack { input: self.before.clone(), given: self.given }
    }
}

impl Stage<Packed> for Pack {
    fn next(&mut self) -> Result<Next<Packed>> {
        // A length of `usize::MAX` must not be allocated.
        let tokens = Vec::with_capacity(self.length.min(1 << 20));
        let mut packed = Packed { tokens, starts: Vec::new() };
        let (mut tokens, mut origins) = (Vec::new(), Vec::new());
        while packed.tokens.len() < self.length
            && let Some((document, tag)) = self.take_document()?
        {
            let rest = document.get(self.given..).ok_or_else(misfit)?;
            let part = &rest[..rest.len().min(self.length - packed.tokens.len())];
            if !part.is_empty() {
                packed.starts.extend((self.given == 0).then_some(packed.tokens.len()));
                packed.tokens.extend_from_slice(part);
                tokens.push((tag.origin.source, part.len()));
                origins.push(tag.origin.clone());
            }
            self.given += part.len();
            if self.given == document.len() {
                (self.before, self.given) = (Arc::new(tag.after), 0);
            } else {
                self.document = Some((document, tag));
            }
        }
        let Some(origin) = origins.pop() else { return Ok(Next::End(self.cursor())) };
        let size = size_of::<Packed>() + size_of_val(packed.tokens.as_slice());
        let tag = Tag { after: self.cursor(), origin, earlier_origins: origins, size, tokens };
        Ok(Next::Item(packed, tag))
    }
}

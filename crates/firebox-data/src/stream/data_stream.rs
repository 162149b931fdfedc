use std::fmt;
use std::sync::Arc;

use firebox_core::{BoxError, Result};

use super::cursor::Cursor;
use super::stage::{Open, Opening, Stage, Tag};
use super::stages::map::{Function, Map};
use super::stages::mix::{self, Ingredient, Mix};
use super::stages::pack::Pack;
use super::state::SourceFiles;
use super::{Packed, StreamLoader, Tokenizer};

/// Items `T` that are made from the records of one or more [corpora](crate::Corpus), stage by stage.
/// Clones are cheap.
///
/// The functions of its stages run on the workers, and again after a resume. So their results must
/// depend on the item alone. An error or a panic in one names the record's file and line.
///
/// ```
/// use firebox_data::{Corpus, Document, Tokenizer};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("words.txt");
/// std::fs::write(&path, "ab\n# not this\ncde\n")?;
/// let words = Corpus::<Document>::open(&path)?.stream().filter(|doc| !doc.text.starts_with('#'));
/// let loader = words.tokenize(Tokenizer::bytes().with_end(0)).pack(4).batch(2);
/// let batch = loader.batches()?.next().transpose()?.unwrap_or_default();
/// assert_eq!((&batch[0].tokens[..], &batch[0].starts[..]), (&[97, 98, 0, 99][..], &[0, 3][..]));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct DataStream<T> {
    sources: Vec<SourceFiles>,
    /// The stages and their settings. Checkpoints hold it, as a part of the loader's identity.
    description: String,
    open: Open<T>,
}

impl<T: Send + 'static> DataStream<T> {
    pub(crate) fn new<S: Stage<T> + 'static>(
        sources: Vec<SourceFiles>,
        description: String,
        open: impl Fn(&Cursor, Opening<'_>) -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        let open: Open<T> = Arc::new(move |at, opening| Ok(Box::new(open(at, opening)?)));
        Self { sources, description, open }
    }

    /// An endless stream whose items come from `streams` in proportion to their weights. Each of
    /// them [repeats](Self::repeat). To mix by tokens, [pack](Self::pack) each stream first.
    ///
    /// ```
    /// use firebox_data::{Corpus, DataStream, Document};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let (web, books) = (folder.path().join("web.txt"), folder.path().join("books.txt"));
    /// std::fs::write(&web, "w")?;
    /// std::fs::write(&books, "b")?;
    /// let (web, books) = (Corpus::<Document>::open(web)?, Corpus::open(books)?);
    /// let mix = DataStream::mix([(web.stream(), 0.75), (books.stream(), 0.25)])?;
    /// let batch = mix.batch(8).batches()?.next().unwrap()?;
    /// assert_eq!(batch.iter().filter(|document| document.text == "b").count(), 2);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no stream, or a weight is not a number above 0.
    pub fn mix(streams: impl IntoIterator<Item = (Self, f64)>) -> Result<Self> {
        let (streams, weights): (Vec<_>, Vec<_>) = streams.into_iter().unzip();
        let (mut all_sources, mut words, mut ingredients) = (Vec::new(), Vec::new(), Vec::new());
        for (stream, parts) in streams.into_iter().zip(mix::parts(&weights)?) {
            let Self { sources, description, open } = stream;
            words.push(format!("{} of ({description})", parts as f64 / mix::PARTS));
            ingredients.push(Ingredient { open, sources: sources.len(), parts });
            all_sources.extend(sources);
        }
        Ok(Self::new(all_sources, words.join(" and "), move |at, opening| {
            Mix::open(&ingredients, at, opening)
        }))
    }

    /// Goes on with another pass whenever a corpus ends, so that every batch is full and the stream
    /// is endless.
    #[must_use]
    pub fn repeat(self) -> Self {
        let Self { sources, description, open } = self;
        let open: Open<T> =
            Arc::new(move |at, opening| open(at, Opening { repeats: true, ..opening }));
        Self { sources, description: description + ", repeated", open }
    }

    /// Keeps the items for which `keep` is true.
    #[must_use]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.apply("filter", "filtered", move |item, _| Ok(keep(&item).then_some(item)))
    }

    /// Turns each item into another.
    #[must_use]
    pub fn map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.try_map(move |item| Ok(map(item)))
    }

    /// Like [`map`](Self::map), for a function that can fail.
    #[must_use]
    pub fn try_map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.apply("map", "mapped", move |item, _| map(item).map(Some))
    }

    /// Turns each text into its tokens.
    #[must_use]
    pub fn tokenize(self, tokenizer: Tokenizer) -> DataStream<Vec<u32>>
    where
        T: AsRef<str>,
    {
        let words = format!("tokenized by {}", tokenizer.describe());
        self.apply("tokenize", &words, move |text, tag| {
            let tokens = tokenizer.encode(text.as_ref())?;
            tag.tokens = vec![(tag.origin.source, tokens.len())];
            Ok(Some(tokens))
        })
    }

    /// Batches of `size` items, on all ranks together. The last of a stream that ends may be smaller.
    #[must_use]
    pub fn batch(self, size: usize) -> StreamLoader<T, Vec<T>> {
        StreamLoader::new(self.sources, self.description, self.open, size)
    }

    fn apply<U: Send + 'static>(
        self,
        verb: &'static str,
        words: &str,
        function: impl Fn(T, &mut Tag) -> Result<Option<U>, BoxError> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let Self { sources, description, open } = self;
        let function: Function<T, U> = Arc::new(function);
        DataStream::new(sources, format!("{description}, {words}"), move |at, opening| {
            Ok(Map::new(open(at, opening)?, verb, function.clone(), opening.run.clone()))
        })
    }
}

impl DataStream<Vec<u32>> {
    /// Puts the documents end to end, and cuts them into sequences of `length` tokens. No token is
    /// added or lost, so the last sequence of a stream that ends may be shorter.
    #[must_use]
    pub fn pack(self, length: usize) -> DataStream<Packed> {
        let Self { sources, description, open } = self;
        DataStream::new(
            sources,
            format!("{description}, packed by {length}"),
            move |at, opening| Pack::open(&open, length, at, opening),
        )
    }
}

impl<T> Clone for DataStream<T> {
    fn clone(&self) -> Self {
        let Self { sources, description, open } = self;
        Self { sources: sources.clone(), description: description.clone(), open: open.clone() }
    }
}

impl<T> fmt::Debug for DataStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DataStream").field(&self.description).finish()
    }
}

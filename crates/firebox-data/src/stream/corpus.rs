use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firebox_core::internal::text::printable;
use firebox_core::{Result, ensure, warning};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::DataStream;
use super::files::cache::Cache;
use super::files::listing::{shards_at, shards_of};
use super::files::records::{Options, Records};
use super::files::shard::{Shard, stem};
use super::stages::read::{Read, Selection, Shuffle, Side};
use super::state::SourceFiles;

/// The bytes of records that a shuffle mixes by default.
const WINDOW: usize = 16 << 20;
/// With fewer shards, a window holds too few parts of the corpus to stand for it.
const FEW_SHARDS: usize = 4;

/// Files of records `R`, which may be far larger than memory. Clones are cheap.
///
/// A record is a line of JSON Lines, a row of Parquet, or a line of text as the field `text`. Files
/// may be plain, gzip or zstd. `R` is a serde type with the fields that the job reads: nothing else
/// in a file has any effect on the order. It must serialize alike in every process, so use a
/// `BTreeSet` and not a `HashSet`.
///
/// ```
/// use firebox_data::{Corpus, Document};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes.jsonl");
/// std::fs::write(&path, r#"{"id": 1, "text": "one"}"#)?;
/// let loader = Corpus::<Document>::open(&path)?.shuffle().stream().batch(8);
/// let batches = loader.batches()?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(batches[0][0].text, "one");
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Corpus<R = Document> {
    name: String,
    selection: Selection,
    records: PhantomData<fn() -> R>,
}

/// A record of which only the field `text` is read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Document {
    /// The text.
    pub text: String,
}

impl AsRef<str> for Document {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl<R: Serialize + DeserializeOwned + Send + 'static> Corpus<R> {
    /// One file, or all shards in a folder and below it. It reads only a sample of each.
    ///
    /// # Errors
    ///
    /// If there is no shard, or one cannot be read, or two differ only in their extensions.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.file_name().map_or("corpus".into(), |name| name.to_string_lossy());
        Ok(Self::new(if path.is_dir() { &name } else { stem(&name) }, shards_at(path)?))
    }

    /// These shards. The order of the list does not matter.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open). Also if a file's extension is not that of a known format.
    pub fn from_files(files: impl IntoIterator<Item: Into<PathBuf>>) -> Result<Self> {
        Ok(Self::new("corpus", shards_of(files.into_iter().map(Into::into).collect())?))
    }

    fn new(name: &str, shards: Vec<Arc<Shard>>) -> Self {
        let (shards, options) = (shards.into(), Options::new::<R>());
        let selection = Selection { shards, options, shuffle: None, sides: Vec::new() };
        Self { name: printable(name), selection, records: PhantomData }
    }

    /// Its name in metrics and messages. The default is that of the file or the folder.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Takes the shards in a new random order in each pass, 16 at a time, and shuffles their records
    /// within windows of 16 MiB. Without it, shards come by name and records as they stand.
    ///
    /// It warns if a few shards are so large that sorted records would stay roughly sorted.
    #[must_use]
    pub fn shuffle(self) -> Self {
        let shards = &self.selection.shards;
        let largest = shards.iter().max_by_key(|shard| shard.stamp.size);
        if let Some(shard) = largest.filter(|_| shards.len() < FEW_SHARDS)
            && shard.stamp.size > 16 * WINDOW as u64
        {
            warning!(
                "a shuffle mixes only 16 MiB at a time, and {shard} has {} MiB. If its records are \
                 sorted, they stay roughly so: cut it into shards, or choose a window with \
                 `shuffle_within`",
                shard.stamp.size >> 20
            );
        }
        self.shuffle_within(WINDOW, 16)
    }

    /// Like [`shuffle`](Self::shuffle), with windows of `bytes` from up to `shards` shards, at most
    /// 256. A larger window mixes better, takes that much memory, and is read again at a resume.
    #[must_use]
    pub fn shuffle_within(mut self, bytes: usize, shards: usize) -> Self {
        self.selection.shuffle = Some(Shuffle { bytes, shards });
        self
    }

    /// Skips and counts the records that do not fit `R`, which otherwise are errors. A file that
    /// cannot be read, and a record that is too long, are still errors.
    #[must_use]
    pub fn skip_bad_records(mut self) -> Self {
        self.selection.options.skips = true;
        self
    }

    /// Refuses a line of more than `bytes`. The default is 16 MiB.
    #[must_use]
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.selection.options.longest = bytes;
        self
    }

    /// Keeps up to about `bytes` of unpacked shards in `folder`, or none if that is 0. They let a
    /// resume enter a compressed shard in the middle. The default is 16 GiB in
    /// `FIREBOX_STREAM_CACHE`, or else in `~/.cache/firebox/streams`.
    #[must_use]
    pub fn cache(mut self, folder: impl Into<PathBuf>, bytes: u64) -> Self {
        self.selection.options.cache = Arc::new(Cache::new(folder.into(), bytes));
        self
    }

    /// The records to train on, and about `fraction` of them that are held out. A record's side
    /// follows from `seed` and its values alone, so equal records are on one side, in any corpus.
    ///
    /// ```
    /// use firebox_data::{Corpus, Document};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("numbers.txt");
    /// std::fs::write(&path, String::from_iter((0..1000).map(|number| format!("{number}\n"))))?;
    /// let (train, held_out) = Corpus::<Document>::open(&path)?.split(0.1, 7)?;
    /// assert!((70..130).contains(&held_out.stream().batch(1).batches()?.count()));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Unless `fraction` is between 0 and 1.
    pub fn split(self, fraction: f64, seed: u64) -> Result<(Self, Self)> {
        ensure!(
            fraction > 0.0 && fraction < 1.0,
            "the fraction to hold out must be between 0 and 1, not {fraction}"
        );
        Ok([false, true]
            .map(|is_held_out| {
                let mut side = self.clone();
                side.selection.sides.push(Side { fraction, seed, is_held_out });
                side
            })
            .into())
    }

    /// Its records, each once in a pass.
    pub fn stream(self) -> DataStream<R> {
        let (description, Self { name, selection, .. }) = (self.describe(), self);
        let (shards, options) = (selection.shards.clone(), selection.options.clone());
        let files = SourceFiles { name, shards, options, survey: Records::<R>::survey };
        DataStream::new(vec![files], description, move |at, opening| {
            Read::<R>::open(selection.clone(), at, opening)
        })
    }

    /// The shards are left out: a resume compares those itself, and names what differs.
    fn describe(&self) -> String {
        let Selection { options, shuffle, sides, .. } = &self.selection;
        let mut fields = options.columns.unwrap_or_default().to_vec();
        fields.sort_unstable();
        let mut words = vec![format!("records {{{}}}", fields.join(", "))];
        words.extend(sides.iter().map(|Side { fraction, seed, is_held_out }| {
            let side = if *is_held_out { "only" } else { "without" };
            format!("{side} the {fraction} held out by seed {seed}")
        }));
        words.extend(shuffle.map(|Shuffle { bytes, shards }| {
            format!("shuffled within {bytes} bytes of {shards} shards")
        }));
        words.join(", ")
    }
}

impl<R> Clone for Corpus<R> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), selection: self.selection.clone(), records: PhantomData }
    }
}

impl<R> fmt::Debug for Corpus<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut corpus = f.debug_struct("Corpus");
        corpus.field("name", &self.name).field("shards", &self.selection.shards.len());
        corpus.finish_non_exhaustive()
    }
}

use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use firebox_core::{Record, Result};
use firebox_data::{Corpus, Document, StreamLoader};
use firebox_engine::{Position, Source, Stream};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use tempfile::TempDir;

pub(crate) type Texts = StreamLoader<String, Vec<String>>;

/// A file of `tests/stream/files`.
pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stream/files").join(name)
}

/// The number and then up to 40 letters.
pub(crate) fn text(number: usize) -> String {
    let mut random = Stream::new(0, "text", [number as u64, 0, 0]);
    let letters = (0..random.below(41)).map(|_| char::from(b'a' + random.below(26) as u8));
    format!("{number} {}", String::from_iter(letters))
}

pub(crate) fn number(text: &str) -> usize {
    text.split(' ').next().unwrap().parse().unwrap()
}

pub(crate) fn json_lines(numbers: Range<usize>) -> String {
    numbers.map(|number| format!("{}\n", json!({ "text": text(number) }))).collect()
}

/// Writes a file, with the compression that its name says.
pub(crate) fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let (path, content) = (path.as_ref(), content.as_ref());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = fs::File::create(path).unwrap();
    match path.extension().unwrap_or_default().to_str().unwrap() {
        "gz" => GzEncoder::new(file, Compression::fast()).write_all(content),
        #[cfg(feature = "zstd")]
        "zst" => zstd::stream::copy_encode(content, file, 1),
        _ => file.write_all(content),
    }
    .unwrap();
}

pub(crate) fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| write(folder.path().join(name), content));
    folder
}

/// `count` shards called `part-00.jsonl` and so on, which hold the numbers in order.
pub(crate) fn shards(count: usize, each: usize) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for shard in 0..count {
        let path = folder.path().join(format!("part-{shard:02}.jsonl"));
        write(path, json_lines(shard * each..(shard + 1) * each));
    }
    folder
}

pub(crate) fn corpus(path: impl AsRef<Path>) -> Corpus {
    Corpus::open(path).unwrap()
}

pub(crate) fn texts(corpus: Corpus, batch_size: usize) -> Texts {
    corpus.stream().map(|document: Document| document.text).batch(batch_size)
}

/// All items of a stream that ends.
pub(crate) fn try_all<I: Send + 'static>(loader: StreamLoader<I, Vec<I>>) -> Result<Vec<I>> {
    Ok(loader.batches()?.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

pub(crate) fn all(corpus: Corpus) -> Vec<String> {
    try_all(texts(corpus, 7)).unwrap()
}

/// The default position, after `change`.
pub(crate) fn at(change: impl FnOnce(&mut Position)) -> Position {
    let mut position = Position::default();
    change(&mut position);
    position
}

/// Up to `count` batches of an open source.
pub(crate) fn take<T>(source: &mut impl Source<T>, count: usize) -> Vec<T> {
    std::iter::from_fn(|| source.next().unwrap()).take(count).collect()
}

/// The state of an open source, as a checkpoint would have it.
pub(crate) fn save<T>(source: &mut impl Source<T>) -> Vec<u8> {
    source.state().unwrap().save().unwrap().to_bytes().unwrap()
}

/// The state after the first `batches` batches.
pub(crate) fn saved_after<T>(mut source: impl Source<T>, batches: usize) -> Vec<u8> {
    source.open(&Position::default()).unwrap();
    assert_eq!(take(&mut source, batches).len(), batches);
    save(&mut source)
}

pub(crate) fn resume<T>(source: &mut impl Source<T>, saved: &[u8], at: Position) -> Result<()> {
    source.state().unwrap().load(&Record::from_bytes(saved)?)?;
    source.open(&at)
}

/// The batches that follow the first `batches`.
pub(crate) fn rest<T>(mut source: impl Source<T>, saved: &[u8], batches: u64) -> Result<Vec<T>> {
    resume(&mut source, saved, at(|at| (at.offset, at.taken) = (batches, batches)))?;
    std::iter::from_fn(|| source.next().transpose()).collect()
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
}

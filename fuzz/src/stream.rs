//! What a stream stores: its position in a checkpoint, and the unpacked copies in its cache.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use firebox_core::{Error, Persist, Record, Result};
use firebox_data::{Corpus, DataStream, Document, Packed, StreamLoader, Tokenizer};
use firebox_engine::{Position, Source};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::Seeds;

type Loader = StreamLoader<Packed, Vec<Packed>>;

/// It has every kind of cursor.
fn loader(folder: &Path) -> Result<Loader> {
    let packed = |corpus: Corpus<Document>| corpus.stream().tokenize(Tokenizer::bytes()).pack(5);
    let shuffled = Corpus::open(folder.join("a"))?.shuffle_within(32, 2);
    let plain = Corpus::open(folder.join("b"))?.skip_bad_records();
    Ok(DataStream::mix([(packed(shuffled), 0.7), (packed(plain), 0.3)])?.batch(2))
}

fn state(loader: &mut Loader) -> Result<&mut dyn Persist> {
    loader.state().ok_or_else(|| Error::new("the stream has no state"))
}

pub(crate) fn positions(folder: &Path) -> Result<Seeds> {
    for corpus in ["a", "b"] {
        fs::create_dir(folder.join(corpus))?;
        for shard in 0..3 {
            let line = |number| format!("{{\"text\": \"line {number} of {shard}\"}}\n");
            let path = folder.join(format!("{corpus}/{shard}.jsonl"));
            fs::write(path, String::from_iter((0..6).map(line)))?;
        }
    }
    let mut loader = loader(folder)?;
    loader.open(&Position::default())?;
    let after_more = |_| {
        (0..7).try_for_each(|_| loader.next().map(drop))?;
        state(&mut loader)?.save()?.to_bytes()
    };
    (0..6).map(after_more).collect()
}

/// The input is the record of a position.
pub(crate) fn resume(folder: &Path, input: &[u8]) -> Result<()> {
    let (record, mut loader) = (Record::from_bytes(input)?, loader(folder)?);
    state(&mut loader)?.load(&record)?;
    let mut position = Position::default();
    (position.offset, position.taken) = (7, 7);
    loader.open(&position)?;
    (0..8).try_for_each(|_| loader.next().map(drop))?;
    state(&mut loader)?.save().map(drop)
}

const SHARD: &str = "shard.txt.gz";
const WHOLE_COPY: &str = "whole-copy";

/// Long enough to be cached.
fn lines() -> Vec<String> {
    ["a", "b", "c"].map(|letter| letter.repeat(100_000)).into()
}

fn read_shard(folder: &Path) -> Result<Vec<String>> {
    let corpus = Corpus::<Document>::open(folder.join(SHARD))?.cache(folder.join("cache"), 1 << 30);
    let batches = corpus.stream().batch(1).batches()?;
    batches.map(|batch| Ok(batch?.remove(0).text)).collect()
}

fn copy(folder: &Path) -> Result<PathBuf> {
    let first = fs::read_dir(folder.join("cache"))?.next();
    Ok(first.ok_or_else(|| Error::new("the cache has no copy"))??.path())
}

pub(crate) fn edits(folder: &Path) -> Result<Seeds> {
    let mut shard = GzEncoder::new(File::create(folder.join(SHARD))?, Compression::none());
    shard.write_all(lines().join("\n").as_bytes())?;
    shard.finish()?;
    read_shard(folder)?;
    fs::copy(copy(folder)?, folder.join(WHOLE_COPY))?;
    Ok(vec![vec![], vec![0, 0, 0, 1], vec![8, 0, 2, 9, 16, 0, 4, 0]])
}

/// Each four bytes of the input are a place in the copy and a new byte for it. A 0 cuts it there.
pub(crate) fn read_edited_copy(folder: &Path, input: &[u8]) -> Result<()> {
    let mut bytes = fs::read(folder.join(WHOLE_COPY))?;
    for &[low, middle, high, new] in input.as_chunks().0 {
        let at = u32::from_le_bytes([low, middle, high, 0]) as usize % (bytes.len() + 1);
        match bytes.get_mut(at) {
            Some(_) if new == 0 => bytes.truncate(at),
            Some(byte) => *byte = new,
            None => bytes.push(new),
        }
    }
    // A new file, since the last reader's thread may still write to the old one.
    let path = copy(folder)?;
    fs::remove_file(&path).and_then(|()| fs::write(&path, bytes))?;
    assert!(read_shard(folder).ok() == Some(lines()), "the cache has changed the records");
    Ok(())
}

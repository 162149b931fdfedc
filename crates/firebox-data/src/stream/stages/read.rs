//! The first stage: the records of a corpus, a window at a time. Saved runs depend on this order.
//!
//! A pass begins the shards in a random order, and keeps several of them open. A window takes equal
//! amounts from those, and is then shuffled. Amounts are sizes of records, not of their lines, so
//! formatting and compression do not affect the order.
//!
//! The cursor says where the window began and how much of it is out. A resume reads that one window
//! again, wherever it is in the corpus.

use std::sync::Arc;

use firebox_core::{Result, bail, ensure};
use firebox_engine::Stream;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::digest::{Digest, chain};
use crate::permutation::Permutation;
use crate::stream::cursor::{Cursor, WindowStart};
use crate::stream::files::records::{Options, Place, Record, Records};
use crate::stream::files::shard::{NO_RECORD, Shard};
use crate::stream::run::Run;
use crate::stream::stage::{Next, Opening, Origin, Stage, Tag, misfit};

/// Without a shuffle, the window only says how much a resume reads again.
const PLAIN_WINDOW: usize = 256 << 10;
/// Each open shard takes file handles and a decoder.
const MAX_OPEN_SHARDS: usize = 256;

/// Which records of which shards are read, and in what order.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(crate) shards: Arc<[Arc<Shard>]>,
    pub(crate) options: Options,
    pub(crate) shuffle: Option<Shuffle>,
    pub(crate) sides: Vec<Side>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shuffle {
    pub(crate) bytes: usize,
    pub(crate) shards: usize,
}

/// One side of a split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub(crate) fraction: f64,
    pub(crate) seed: u64,
    pub(crate) is_held_out: bool,
}

impl Selection {
    fn has(&self, record: Digest) -> bool {
        // Hashing the depth keeps a second split with the same seed from repeating the first.
        (0..).zip(&self.sides).all(|(depth, side)| {
            let lot = chain(chain(side.seed, depth), record.key) >> 11;
            ((lot as f64) < side.fraction * (1u64 << 53) as f64) == side.is_held_out
        })
    }
}

pub(crate) struct Read<R> {
    selection: Selection,
    run: Arc<Run>,
    source: usize,
    repeats: bool,
    /// The indices of the shards, in the order that each pass permutes.
    order: Option<Vec<usize>>,
    lanes: Vec<Lane<R>>,
    /// What is left of the window, last record first.
    window: Vec<Entry<R>>,
    start: Arc<WindowStart>,
    given: usize,
    /// The start of the next window. Until the first is filled, that is `start`.
    following: Arc<WindowStart>,
    /// The pass in which the latest record was given, or the stage was opened.
    last_pass_with_record: u64,
}

/// An open shard.
struct Lane<R> {
    shard: usize,
    place: Place,
    /// A worker opens it.
    records: Option<Records<R>>,
    has_ended: bool,
}

struct Entry<R> {
    value: R,
    shard: usize,
    line: u64,
    digest: Digest,
}

/// What a lane adds to a window.
struct Portion<R> {
    entries: Vec<Entry<R>>,
    /// It counts the other side of a split too, so that the work for a window is bounded.
    size: usize,
    skipped: u64,
}

impl<R: Serialize + DeserializeOwned + Send> Read<R> {
    pub(crate) fn open(selection: Selection, at: &Cursor, opening: Opening<'_>) -> Result<Self> {
        if let Some(Shuffle { bytes, shards }) = selection.shuffle {
            ensure!(
                bytes > 0 && (1..=MAX_OPEN_SHARDS).contains(&shards),
                "a shuffle needs 1 byte or more and 1 to {MAX_OPEN_SHARDS} shards, not {bytes} and \
                 {shards}"
            );
        }
        let (start, given) = match at {
            Cursor::Start => (Arc::default(), 0),
            Cursor::Corpus { window, given, .. } => (window.clone(), *given),
            _ => return Err(misfit()),
        };
        if start.open.iter().any(|&(shard, _)| shard >= selection.shards.len()) {
            return Err(misfit());
        }
        let mut read = Self {
            selection,
            run: opening.run.clone(),
            source: opening.first_source,
            repeats: opening.repeats,
            order: None,
            lanes: start.open.iter().map(|&(shard, place)| Lane::new(shard, place)).collect(),
            window: Vec::new(),
            given: 0,
            following: start.clone(),
            last_pass_with_record: start.pass,
            start,
        };
        if given > 0 {
            read.fill()?;
            read.window.truncate(read.window.len().checked_sub(given).ok_or_else(misfit)?);
            read.given = given;
        }
        Ok(read)
    }

    /// Reads the next window.
    fn fill(&mut self) -> Result<()> {
        (self.start, self.given) = (self.following.clone(), 0);
        let WindowStart { pass, index, mut begun, mut skipped, .. } = *self.start;
        let order = match self.order.take() {
            Some(order) => order,
            None => self.order_shards()?,
        };
        let Self { selection, run, lanes, window, source, .. } = self;
        let random = |purpose, index| {
            Stream::new(chain(run.seed, run.pass), purpose, [*source as u64, pass, index])
        };
        let permutation = Permutation::new(order.len() as u64, random("shards", 0).bits());
        let (mut room, width) = match selection.shuffle {
            // 17 shards are read 9 at a time and not 16, which would leave the last one unmixed.
            Some(Shuffle { bytes, shards }) => {
                (bytes, order.len().div_ceil(order.len().div_ceil(shards).max(1)))
            }
            None => (PLAIN_WINDOW, 1),
        };
        loop {
            while lanes.len() < width && begun < order.len() {
                let shuffled = selection.shuffle.map(|_| permutation.get(begun as u64) as usize);
                lanes.push(Lane::new(order[shuffled.unwrap_or(begun)], Place::default()));
                begun += 1;
            }
            if lanes.is_empty() || room == 0 {
                break;
            }
            let amount = room.div_ceil(lanes.len());
            for portion in run.each(lanes, |lane| lane.read(amount, selection, run))? {
                window.extend(portion.entries);
                room = room.saturating_sub(portion.size);
                skipped += portion.skipped;
            }
            lanes.retain(|lane| !lane.has_ended);
        }
        if lanes.is_empty() {
            skipped += Self::skip_empty_shards(selection, run)?;
        }
        match selection.shuffle {
            Some(_) => random("window", index).shuffle(window),
            None => window.reverse(),
        }
        let open = Vec::from_iter(lanes.iter().map(|lane| (lane.shard, lane.place)));
        self.following = Arc::new(match open.is_empty() {
            true => WindowStart { pass: pass + 1, skipped, ..WindowStart::default() },
            false => WindowStart { pass, index: index + 1, begun, open, skipped },
        });
        self.order = Some(order);
        Ok(())
    }

    /// A shuffle starts from the shards sorted by their first records, so that their names and the
    /// empty ones change nothing. A checkpoint keeps what this reads.
    fn order_shards(&self) -> Result<Vec<usize>> {
        let Selection { shards, options, shuffle, .. } = &self.selection;
        let mut order = Vec::from_iter(0..shards.len());
        if shuffle.is_none() {
            return Ok(order);
        }
        let firsts = self.run.each(&mut order, |&mut index| {
            let shard = &shards[index];
            if shard.seen().first.is_none() {
                shard.note(Records::<R>::survey(shard, options, 0)?);
            }
            Ok(shard.seen().first)
        })?;
        order.retain(|&index| firsts[index] != Some(NO_RECORD));
        order.sort_by_key(|&index| firsts[index]);
        Ok(order)
    }

    /// A shuffle leaves out the shards that have no good record, but their bad ones count.
    fn skip_empty_shards(selection: &Selection, run: &Run) -> Result<u64> {
        let is_left_out = |&shard: &usize| {
            selection.shuffle.is_some() && selection.shards[shard].seen().first == Some(NO_RECORD)
        };
        let lanes = (0..selection.shards.len()).filter(is_left_out);
        let mut lanes = lanes.map(|shard| Lane::<R>::new(shard, Place::default()));
        lanes.try_fold(0, |sum, mut lane| Ok(sum + lane.read(0, selection, run)?.skipped))
    }

    fn cursor(&self) -> Cursor {
        let (window, given) = match self.window.is_empty() {
            true => (self.following.clone(), 0),
            false => (self.start.clone(), self.given),
        };
        Cursor::Corpus { source: self.source, window, given, skipped: self.following.skipped }
    }

    fn emptiness(&self) -> String {
        let Selection { shards, sides, .. } = &self.selection;
        let first = shards.first().map(ToString::to_string).unwrap_or_default();
        let others = if shards.len() > 1 { " or the other shards" } else { "" };
        let side = if sides.is_empty() { "" } else { " on this side of the split" };
        format!("there is no good record{side} in {first}{others}")
    }
}

impl<R: Serialize + DeserializeOwned + Send> Stage<R> for Read<R> {
    fn next(&mut self) -> Result<Next<R>> {
        self.run.ensure_going()?;
        loop {
            if let Some(Entry { value, shard, line, digest }) = self.window.pop() {
                (self.given, self.last_pass_with_record) = (self.given + 1, self.start.pass);
                let shard = self.selection.shards[shard].clone();
                let origin = Origin { source: self.source, shard, line, key: digest.key };
                let (size, earlier_origins, tokens) = (digest.size, Vec::new(), Vec::new());
                let tag = Tag { after: self.cursor(), origin, earlier_origins, size, tokens };
                return Ok(Next::Item(value, tag));
            }
            if !self.repeats && self.following.pass > 0 {
                return Ok(Next::End(self.cursor()));
            }
            if self.following.pass > self.last_pass_with_record + 1 {
                bail!("{}", self.emptiness());
            }
            self.fill()?;
        }
    }
}

impl<R: Serialize + DeserializeOwned> Lane<R> {
    fn new(shard: usize, place: Place) -> Self {
        Self { shard, place, records: None, has_ended: false }
    }

    /// Reads until it has `amount` bytes or more, or the shard ends.
    fn read(&mut self, amount: usize, selection: &Selection, run: &Run) -> Result<Portion<R>> {
        let shard = &selection.shards[self.shard];
        let records = match &mut self.records {
            Some(records) => records,
            none => {
                none.insert(Records::open(shard, &selection.options, self.place, &run.unpacker)?)
            }
        };
        let (mut entries, mut size) = (Vec::new(), 0);
        while size < amount
            && let Some(record) = records.next()?
        {
            size += record.digest.size;
            if selection.has(record.digest) {
                let Record { value, line, digest } = record;
                entries.push(Entry { value, shard: self.shard, line, digest });
            }
        }
        let seen = records.seen();
        shard.note(seen);
        (self.place, self.has_ended) = (records.place(), seen.is_whole);
        Ok(Portion { entries, size, skipped: records.take_skipped() })
    }
}

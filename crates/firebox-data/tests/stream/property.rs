//! The one promise: ranks, workers, kills and compression change no global batch.

use std::path::Path;

use firebox_data::{DataStream, Document, StreamLoader, Tokenizer};
use firebox_engine::Source;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{at, corpus, json_lines, number, resume, save, take, write};

type Tokens = Vec<u32>;

const ENDINGS: &[&str] = &["", ".gz", if cfg!(feature = "zstd") { ".zst" } else { ".gz" }];

#[derive(Clone, Debug)]
struct Part {
    /// The records of each shard, besides the 12 that the first always has.
    shards: Vec<usize>,
    shuffle: Option<(usize, usize)>,
    splits: bool,
    has_bad_records: bool,
    filters: bool,
    packs: Option<usize>,
    weight: f64,
}

#[derive(Clone, Debug)]
struct Pipeline {
    parts: Vec<Part>,
    /// Whether a single part repeats. Several always do.
    repeats: bool,
    packs: Option<usize>,
    batch_size: usize,
    seed: u64,
    pass: u64,
}

/// What a job does between two kills.
#[derive(Clone, Debug)]
struct Life {
    ranks: usize,
    workers: usize,
    batches: usize,
    /// Those that it takes after its last checkpoint.
    lost: usize,
}

prop_compose! {
    fn part()(
        shards in vec(0..25usize, 1..6),
        shuffle in option::weighted(0.8, (1..3000usize, 1..5usize)),
        [splits, has_bad_records, filters] in any::<[bool; 3]>(),
        packs in option::of(1..90usize),
        weight in 0.1..3.0,
    ) -> Part {
        Part { shards, shuffle, splits, has_bad_records, filters, packs, weight }
    }
}

prop_compose! {
    fn pipeline()(
        parts in vec(part(), 1..4),
        repeats in any::<bool>(),
        packs in option::of(1..60usize),
        batch_size in 4..10usize,
        seed in any::<u64>(),
        pass in 0..3u64,
    ) -> Pipeline {
        Pipeline { parts, repeats, packs, batch_size, seed, pass }
    }
}

prop_compose! {
    fn life()(ranks in 1..5usize, workers in 0..4usize, batches in 1..12usize, lost in 0..3usize) -> Life {
        Life { ranks, workers, batches, lost }
    }
}

impl Pipeline {
    fn write(&self, folder: &Path, endings: &[&str]) {
        let (mut first, mut endings) = (0, endings.iter().cycle());
        for (index, part) in self.parts.iter().enumerate() {
            for (shard, &records) in part.shards.iter().enumerate() {
                let end = first + records + if shard == 0 { 12 } else { 0 };
                let middle = first.midpoint(end);
                let bad = if part.has_bad_records { "{\n" } else { "" };
                let name = format!("{index}/{shard}.jsonl{}", endings.next().unwrap());
                write(
                    folder.join(name),
                    json_lines(first..middle) + bad + &json_lines(middle..end),
                );
                first = end;
            }
        }
    }

    fn loader(&self, folder: &Path) -> StreamLoader<Tokens, Vec<Tokens>> {
        let mut streams = Vec::from_iter(self.parts.iter().enumerate().map(|(index, part)| {
            let mut corpus = corpus(folder.join(index.to_string())).skip_bad_records();
            if let Some((bytes, shards)) = part.shuffle {
                corpus = corpus.shuffle_within(bytes, shards);
            }
            let mut stream =
                if part.splits { corpus.split(0.2, 1).unwrap().0 } else { corpus }.stream();
            if part.filters {
                stream =
                    stream.filter(|document: &Document| !number(&document.text).is_multiple_of(3));
            }
            (packed(stream.tokenize(Tokenizer::bytes().with_end(0)), part.packs), part.weight)
        }));
        let stream = match streams.len() {
            1 if self.repeats => streams.remove(0).0.repeat(),
            1 => streams.remove(0).0,
            _ => DataStream::mix(streams).unwrap(),
        };
        packed(stream, self.packs).batch(self.batch_size)
    }
}

/// The borders are put among the tokens, so that they are compared too.
fn packed(stream: DataStream<Tokens>, length: Option<usize>) -> DataStream<Tokens> {
    let Some(length) = length else { return stream };
    stream.pack(length).map(|packed| {
        packed.tokens.into_iter().chain(packed.starts.iter().map(|&start| start as u32)).collect()
    })
}

/// The global batches of a job that lives through `lives`, and what it has counted by then.
fn live(pipeline: &Pipeline, folder: &Path, lives: &[Life]) -> (Vec<Vec<Tokens>>, String) {
    let (mut global, mut saved) = (Vec::<Vec<Tokens>>::new(), None::<Vec<u8>>);
    for &Life { ranks, workers, batches, lost } in lives {
        let (done, checkpoint) = (global.len(), saved.clone());
        for rank in 0..ranks {
            let mut loader = pipeline.loader(folder).workers(workers);
            let position = at(|at| {
                (at.seed, at.pass) = (pipeline.seed, pipeline.pass);
                (at.offset, at.taken) = (done as u64, done as u64);
                (at.rank, at.world_size, at.in_lockstep) = (rank, ranks, true);
            });
            match &checkpoint {
                Some(checkpoint) => resume(&mut loader, checkpoint, position).unwrap(),
                None => loader.open(&position).unwrap(),
            }
            for batch in done..done + batches {
                let Some(slice) = loader.next().unwrap() else { break };
                assert!(!slice.is_empty());
                global.resize(global.len().max(batch + 1), Vec::new());
                global[batch].extend_from_slice(&slice[..loader.batch_size().unwrap()]);
            }
            saved = Some(save(&mut loader));
            take(&mut loader, lost);
        }
    }
    let saved = firebox_core::Record::from_bytes(&saved.unwrap()).unwrap();
    (global, saved.get::<serde_json::Value>("progress").unwrap()["counts"].to_string())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_global_batches_are_those_of_one_unbroken_process(
        pipeline in pipeline(),
        lives in vec(life(), 1..5),
        endings in vec(prop::sample::select(ENDINGS), 1..4),
    ) {
        // The warnings of skipped records would fill the screen.
        let _ = tracing_subscriber::fmt().with_writer(std::io::sink).try_init();
        let (plain, packed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        pipeline.write(plain.path(), &[""]);
        pipeline.write(packed.path(), &endings);
        let batches = lives.iter().map(|life| life.batches).sum();
        let unbroken = live(&pipeline, plain.path(), &[Life { ranks: 1, workers: 0, batches, lost: 0 }]);
        prop_assert!(!unbroken.0.is_empty());
        prop_assert_eq!(live(&pipeline, packed.path(), &lives), unbroken);
    }
}

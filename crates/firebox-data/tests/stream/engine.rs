//! Streams under an engine: its snapshots, its passes and its metrics.

use std::sync::{Arc, Mutex};

use firebox_core::{Host, Record, Result, ensure};
use firebox_data::{DataStream, StreamLoader, Tokenizer};
use firebox_dist::Communicator;
use firebox_engine::{Attachment, Cx, Engine, Limit, Metrics, Restored, Snapshot};
use firebox_events::{ITERATION_COMPLETED, Trigger};

use crate::support::{assert_fails, corpus, folder_with, json_lines, shards, texts};

type Kept = Arc<Mutex<Option<Record>>>;

/// Keeps a snapshot of every iteration. Any rank's will do for a stream.
struct Store {
    restored: Option<Record>,
    kept: Kept,
}

impl<B, U, T, O> Attachment<B, U, T, O> for Store {
    fn name(&self) -> String {
        "store".into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED.into()
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        cx.request_snapshot();
        Ok(())
    }

    fn restore(&mut self, _: &mut Cx<'_, B, U, T, O>) -> Result<Option<Restored>> {
        Ok(self.restored.take().map(|record| Restored::OtherRanks(vec![record])))
    }

    fn keep(&mut self, _: &mut Cx<'_, B, U, T, O>, snapshot: &Snapshot) -> Result<()> {
        *self.kept.lock().unwrap() = Some(snapshot.record().clone());
        Ok(())
    }
}

type Slices<I> = Mutex<Vec<(u64, usize, Vec<I>)>>;

/// Runs on `ranks` threads from what is `kept`, until the step of `fails_at`.
fn run<I: Clone + Send + 'static>(
    loader: &(impl Fn() -> StreamLoader<I, Vec<I>> + Sync),
    (ranks, limit, fails_at): (usize, Limit, u64),
    (kept, slices): (&Kept, &Slices<I>),
) -> Result<Metrics> {
    let restored = kept.lock().unwrap().clone();
    let mut metrics = Communicator::run_threads(ranks, |ranks| {
        let (rank, loader) = (ranks.rank(), loader());
        let engine = Engine::new(Host::new(), (), |cx, slice: &Vec<I>| {
            ensure!(cx.iteration() != fails_at, "the power is out");
            let slice = slice[..cx.batch_size().unwrap()].to_vec();
            slices.lock().unwrap().push((cx.iteration(), rank, slice));
            Ok(())
        });
        let mut engine = engine.with_seed(3).with_communicator(ranks);
        engine.attach(loader.monitor())?;
        engine.attach(Store { restored: restored.clone(), kept: kept.clone() })?;
        engine.run(loader, limit)?;
        Ok(engine.state().metrics().clone())
    })?;
    Ok(metrics.remove(0))
}

/// Requires the same items and metrics after a failure at any iteration, and returns the metrics.
fn check<I: Clone + Ord + Send + 'static>(
    loader: impl Fn() -> StreamLoader<I, Vec<I>> + Sync,
    limit: Limit,
    iterations: u64,
) -> String {
    let end = |lives: &[(usize, u64)]| {
        let (kept, slices) = Default::default();
        let lives =
            lives.iter().map(|&(ranks, stop)| run(&loader, (ranks, limit, stop), (&kept, &slices)));
        let metrics = Vec::from_iter(lives).pop().unwrap().unwrap();
        let metrics =
            metrics.iter().map(|(name, _)| format!("{name} {}", metrics.scalar(name).unwrap()));
        let mut slices = slices.into_inner().unwrap();
        slices.sort();
        let items = slices
            .into_iter()
            .flat_map(|(at, _, slice)| slice.into_iter().map(move |item| (at, item)));
        (Vec::from_iter(items), Vec::from_iter(metrics).join(", "))
    };
    let unbroken = end(&[(1, 0)]);
    assert_eq!(unbroken.0.last().unwrap().0, iterations);
    for stop in 1..=iterations {
        assert!(end(&[(1, stop), (3, 0)]) == unbroken, "{stop}");
    }
    unbroken.1
}

#[test]
fn epochs_of_a_stream_that_ends_resume_on_other_ranks() {
    let folder = folder_with(&[("a.jsonl", &(json_lines(0..9) + "bad\n")), ("b.jsonl", "bad")]);
    let loader = || texts(corpus(&folder).named("a").skip_bad_records().shuffle_within(200, 2), 4);
    let metrics = check(loader, Limit::epochs(3), 9);
    assert_eq!(metrics, "data/a/passes 3, data/a/share 1, data/a/skipped 6, data/items 27");
}

#[test]
fn a_mix_counts_tokens_shares_and_passes_across_a_resume() {
    let folder = folder_with(&[("x/train.txt", "abc\ndefgh"), ("y/train.txt", &"i".repeat(99))]);
    let loader = || {
        let streams = [("x", 3.0), ("y", 1.0)].map(|(name, weight)| {
            let documents = corpus(folder.path().join(name).join("train.txt")).shuffle().stream();
            (documents.tokenize(Tokenizer::bytes().with_end(0)).pack(5), weight)
        });
        DataStream::mix(streams).unwrap().map(|packed| packed.tokens).batch(4).workers(2)
    };
    assert_eq!(
        check(loader, Limit::iterations(6), 6),
        "data/items 24, data/tokens 120, data/train-2/passes 0, data/train-2/share 0.25, \
         data/train-2/skipped 0, data/train/passes 9, data/train/share 0.75, data/train/skipped 0"
    );
}

#[test]
fn a_resume_with_other_stages_is_refused() {
    let (folder, kept, slices) = (shards(1, 20), Kept::default(), Mutex::default());
    let job = |loader: &(dyn Fn() -> _ + Sync), stop| {
        run(&loader, (1, Limit::epochs(1), stop), (&kept, &slices))
    };
    assert_fails(job(&|| texts(corpus(&folder), 2), 3), &["the power is out"]);
    assert_fails(job(&|| texts(corpus(&folder).shuffle(), 2), 0), &["this run's is", "shuffled"]);
    assert_fails(job(&|| texts(corpus(&folder), 2).labelled("v2"), 0), &["(v2)"]);
}

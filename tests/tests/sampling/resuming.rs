use std::fs;
use std::path::Path;
use std::sync::Mutex;

use firebox::data::Table;
use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{Host, Result, Stream};
use tempfile::tempdir;

const SEED: u64 = 11;

/// Runs to the end, or fails as the iteration `stop` is about to be trained. The state is the list
/// of all global batches, so after a resume its beginning comes from the checkpoint.
fn run<I: 'static>(
    loader: &Loader<I, Vec<u64>>,
    limit: Limit,
    (ranks, workers): (usize, usize),
    folder: Option<(&Path, Option<u64>)>,
) -> Result<Vec<Vec<u64>>> {
    let loader = Mutex::new(loader.clone().workers(workers));
    let mut results = Communicator::run_threads(ranks, |communicator| {
        let engine = Engine::new(Host::new(), Plain(Vec::new()), |cx, batch: &Vec<u64>| {
            let share = if cx.is_filler() { Vec::new() } else { batch.clone() };
            let bytes = Vec::from_iter(share.into_iter().flat_map(u64::to_le_bytes));
            let whole = cx.communicator().all_gather("the batch", &bytes)?.concat();
            cx.user.push(whole.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect());
            Ok(())
        });
        let mut engine = engine.with_seed(SEED).with_communicator(communicator);
        if let Some((folder, stop)) = folder {
            engine.attach(Checkpoint::in_dir(folder).every(3).without_signals())?;
            if let Some(stop) = stop {
                engine.on(ITERATION_STARTED.once(stop), |_| Err("the power is out".into()))?;
            }
        }
        let loader = loader.lock().unwrap().clone();
        engine.run(loader, limit)?;
        Ok(engine.into_user().0)
    })?;
    Ok(results.remove(0))
}

/// The cases take turns, so that each order meets each way of batching.
fn drawn_loader(case: u64, random: &mut Stream) -> Loader<u64, Vec<u64>> {
    let items = 12 + random.below(30);
    let loader = Loader::new(Vec::from_iter(0..items as u64), 4 + random.below(5));
    let loader = match case % 6 {
        0 => loader,
        1 => loader.shuffle(),
        2 => loader.shuffle_lazily(),
        3 => loader.weighted(|&item| (item % 5) as f64),
        4 => loader.balanced(|&item| item.isqrt()),
        _ => loader.sampled("growing", 17, move |draw| {
            draw.random().below(items.min(5 + 5 * draw.pass as usize))
        }),
    };
    let length = |&item: &u64| (item * 7 % 20) as usize;
    let loader = match (case / 6 % 3, random.below(3) == 0) {
        (0, false) => loader,
        (0, true) => loader.drop_last(),
        (1, false) => loader.by_length(length),
        (1, true) => loader.by_length(length).drop_last(),
        _ => loader.token_budget(20 + random.below(40), length),
    };
    loader.augment(|item, random| item * 1000 + random.below(1000) as u64)
}

#[test]
fn the_global_batches_are_the_same_on_any_ranks_and_workers_and_across_any_kills() {
    for case in 0..36 {
        let mut random = Stream::new(case, "case", [0; 3]);
        let (loader, limit) = (drawn_loader(case, &mut random), Limit::epochs(3));
        let expected = run(&loader, limit, (1, 0), None).unwrap();
        let mut stops = [0; 2].map(|_| 1 + random.below(expected.len()) as u64);
        stops.sort_unstable();
        let folder = tempdir().unwrap();
        let mut attempt = |stop| {
            let machine = (1 + random.below(4), random.below(4));
            run(&loader, limit, machine, Some((folder.path(), stop)))
        };
        for stop in stops {
            let error = attempt(Some(stop)).unwrap_err().to_string();
            assert!(error.contains("the power is out"), "case {case}: {error}");
        }
        assert_eq!(attempt(None).unwrap(), expected, "case {case}: {loader:?}");
    }
}

#[derive(Clone, serde::Deserialize)]
struct Row {
    text: String,
    label: String,
}

/// A batch is the numbers that its texts begin with.
fn fine_tuning(file: &Path, split_seed: u64) -> Loader<Row, Vec<u64>> {
    let (train, _) = Table::<Row>::open(file).unwrap().split(0.1, split_seed).unwrap();
    let loader = Loader::new(train, 6).balanced(|row| row.label.clone());
    loader
        .by_length(|row| row.text.len())
        .collate(|rows| rows.iter().map(|row| Ok(row.text[..2].parse()?)).collect())
}

#[test]
fn a_table_resumes_on_other_ranks_and_in_another_spelling_but_not_with_other_rows() {
    let (files, folder) = (tempdir().unwrap(), tempdir().unwrap());
    let rows = (10..50).map(|n| format!("{n} {},{}\n", "ha".repeat(n % 7 + 1), n / 40));
    let text = format!("text,label\n{}", String::from_iter(rows));
    let attempt = |text: &str, split_seed, ranks, folder| {
        let file = files.path().join("train.csv");
        fs::write(&file, text).unwrap();
        run(&fine_tuning(&file, split_seed), Limit::epochs(2), (ranks, 1), folder)
    };
    let expected = attempt(&text, 0, 1, None).unwrap();
    attempt(&text, 0, 2, Some((folder.path(), Some(8)))).unwrap_err();

    let resuming = Some((folder.path(), None));
    for (text, split_seed) in [(&text.replace("20 ha", "20 ho"), 0), (&text, 1)] {
        let error = attempt(text, split_seed, 2, resuming).unwrap_err().to_string();
        assert!(error.contains("its data was 36 items (part "), "{error}");
    }
    let saved_again = text.replace(',', ";").replace('\n', ";more\r\n");
    assert_eq!(attempt(&saved_again, 0, 3, resuming).unwrap(), expected);
}

#[test]
fn a_refused_sampler_says_why_at_a_start_and_at_a_resume() {
    let folder = tempdir().unwrap();
    let attempt = |weight, folder| {
        let loader = Loader::new(vec![1, 2, 3], 1).weighted(|_| weight);
        run(&loader, Limit::epochs(2), (1, 0), folder).unwrap_err().to_string()
    };
    attempt(1.0, Some((folder.path(), Some(5))));
    for folder in [None, Some((folder.path(), None))] {
        let error = attempt(-1.0, folder);
        assert!(error.contains("item 0 has the weight -1"), "{error}");
    }
}

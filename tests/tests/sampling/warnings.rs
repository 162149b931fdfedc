use std::sync::atomic::{AtomicUsize, Ordering};

use firebox::data::{Corpus, Document, Split, TableFormat};
use firebox::prelude::*;
use firebox::{BoxError, Dataset, Host};
use firebox_tests::warnings;

/// Gives a new number each time.
#[derive(Default)]
struct Restless {
    calls: AtomicUsize,
    admits_it: bool,
}

impl Dataset for Restless {
    type Item = usize;

    fn len(&self) -> usize {
        20
    }

    fn get(&self, _: usize) -> Result<usize, BoxError> {
        Ok(self.calls.fetch_add(1, Ordering::Relaxed))
    }

    fn repeats(&self) -> bool {
        !self.admits_it
    }
}

/// How often a run of several passes warns that the dataset does not repeat.
pub(crate) fn warnings_of(loader: Loader<usize, Vec<usize>>) -> usize {
    let mut engine = Engine::new(Host::new(), (), |_, _: &Vec<usize>| Ok(()));
    let (_, said) = warnings::during(|| engine.run(loader, Limit::epochs(3)).unwrap());
    said.iter().filter(|text| text.contains("gives other items for the same index")).count()
}

#[test]
fn a_dataset_that_does_not_repeat_is_warned_of_once() {
    let honest = || Restless { admits_it: true, ..Restless::default() };
    let silent = || Loader::new(Restless::default(), 4);
    let (part, _) = Split::plain(honest(), 0).hold_out(0.5).unwrap();
    for loader in [
        Loader::new(honest(), 4),
        Loader::new(part, 4),
        silent().check_repeats(),
        silent().by_length(|&item| item),
        silent().balanced(|&item| item % 3),
    ] {
        assert_eq!(warnings_of(loader), 1);
    }
    let steady = Loader::new(Vec::from_iter(0..20), 4).check_repeats().balanced(|&item| item % 3);
    assert_eq!(warnings_of(steady), 0);
}

#[test]
fn a_last_row_of_totals_is_warned_of() {
    let said = |text: &str| {
        warnings::during(|| TableFormat::new().parse::<(String, u8)>(text.as_bytes()).unwrap()).1
    };
    assert!(said("name,count\na,1\nb,2\nTotal,3\n")[0].contains("line 4"));
    assert_eq!(said("name,count\ntotal,1\nb,2\n"), [""; 0]);
}

#[test]
fn a_shard_too_large_to_be_shuffled_is_warned_of() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sorted.jsonl");
    let said = |megabytes: u64, shuffle: fn(Corpus<Document>) -> Corpus<Document>| {
        // A sparse file, of which only samples are read.
        std::fs::File::create(&path).unwrap().set_len(megabytes << 20).unwrap();
        warnings::during(|| shuffle(Corpus::open(&path).unwrap())).1
    };
    assert!(said(300, Corpus::shuffle)[0].contains("sorted.jsonl has 300 MiB"));
    assert_eq!(said(300, |corpus| corpus.shuffle_within(64 << 20, 1)), [""; 0]);
    assert_eq!(said(20, Corpus::shuffle), [""; 0]);
}

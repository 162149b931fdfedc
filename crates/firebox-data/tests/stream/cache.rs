//! Resuming in the middle of a large shard, and the unpacked copies that allow it.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use firebox_engine::{Position, Source, Stream};
use tempfile::TempDir;

use crate::support::{Texts, corpus, folder_with, rest, saved_after, take, texts, try_all, write};

/// One shard of 1 MB in 100 batches, which is large enough for a copy, and a cache.
struct Large {
    folder: TempDir,
    shard: PathBuf,
    batches: Vec<Vec<String>>,
}

impl Large {
    fn new(name: &str) -> Self {
        let mut random = Stream::new(0, name, [0; 3]);
        let mut line = |_| String::from_iter((0..64).map(|_| format!("{:016x}", random.bits())));
        let lines = Vec::from_iter((0..1000).map(&mut line));
        let folder = folder_with(&[(name, &lines.join("\n"))]);
        let batches = lines.chunks(10).map(Vec::from).collect();
        Self { shard: folder.path().join(name), folder, batches }
    }

    fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    fn loader(&self) -> Texts {
        self.loader_with(&self.cache(), 1 << 30)
    }

    fn loader_with(&self, cache: &Path, limit: u64) -> Texts {
        texts(corpus(&self.shard).cache(cache, limit), 10)
    }

    /// The state after 90 batches, once the copy is whole and nothing writes to it.
    fn saved_late(&self) -> Vec<u8> {
        let saved = saved_after(self.loader(), 90);
        eventually(|| copies(&self.cache()).iter().all(|copy| is_unlocked(copy)));
        try_all(self.loader()).unwrap();
        eventually(|| copies(&self.cache()).iter().all(|copy| is_unlocked(copy)));
        saved
    }
}

fn copies(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn is_unlocked(copy: &Path) -> bool {
    fs::File::open(copy).unwrap().try_lock().is_ok()
}

/// Only a test that is about to fail waits for long.
fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn a_late_resume_reads_nothing_from_the_start_of_the_shard() {
    for name in ["a.txt", "a.txt.gz", if cfg!(feature = "zstd") { "a.txt.zst" } else { "b.txt" }] {
        let large = Large::new(name);
        let (saved, loader) = (large.saved_late(), large.loader());
        let mut bytes = fs::read(&large.shard).unwrap();
        bytes[4..100_000].fill(0xff);
        fs::write(&large.shard, bytes).unwrap();
        assert_eq!(rest(loader, &saved, 90).unwrap(), large.batches[90..], "{name}");
    }
}

#[test]
fn the_copy_is_completed_while_the_reader_stands_still() {
    let large = Large::new("a.txt.gz");
    let mut loader = large.loader();
    loader.open(&Position::default()).unwrap();
    take(&mut loader, 1);
    eventually(|| copies(&large.cache())[0].metadata().unwrap().len() > 1_025_000);
}

#[test]
fn a_copy_that_is_cut_damaged_or_gone_changes_nothing_and_is_made_again() {
    let large = Large::new("a.txt.gz");
    let saved = large.saved_late();
    let path = copies(&large.cache()).remove(0);
    let whole = fs::read(&path).unwrap();
    let spoils: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |copy| copy.truncate(500_000),
        |copy| copy.truncate(copy.len() - 1),
        |copy| copy[950_000] ^= 1,
        |copy| copy[100..].fill(0),
    ];
    for spoil in spoils {
        let mut copy = whole.clone();
        spoil(&mut copy);
        fs::write(&path, copy).unwrap();
        assert_eq!(rest(large.loader(), &saved, 90).unwrap(), large.batches[90..]);
        eventually(|| is_unlocked(&path));
        assert!(fs::read(&path).unwrap() == whole);
    }
    fs::remove_dir_all(large.cache()).unwrap();
    assert_eq!(rest(large.loader(), &saved, 90).unwrap(), large.batches[90..]);
}

#[test]
fn readers_share_one_copy_and_none_waits_for_a_writer_that_is_stuck() {
    let large = Large::new("a.txt.gz");
    let read = |workers| {
        assert_eq!(try_all(large.loader().workers(workers)).unwrap(), large.batches.concat())
    };
    thread::scope(|scope| (0..4).for_each(|workers| drop(scope.spawn(move || read(workers)))));
    let [copy] = &copies(&large.cache())[..] else { panic!("there must be one copy") };

    let stuck = fs::File::options().write(true).open(copy).unwrap();
    stuck.lock().unwrap();
    stuck.set_len(300_000).unwrap();
    read(1);
    assert_eq!(copy.metadata().unwrap().len(), 300_000);
}

#[test]
fn a_run_needs_no_cache() {
    let large = Large::new("a.txt.gz");
    for (cache, limit) in [(large.shard.join("not a folder"), 1 << 30), (large.cache(), 0)] {
        let saved = saved_after(large.loader_with(&cache, limit), 90);
        assert_eq!(
            rest(large.loader_with(&cache, limit), &saved, 90).unwrap(),
            large.batches[90..]
        );
    }
    assert_eq!(copies(large.folder.path()), [large.shard.as_path()]);
}

#[test]
fn a_full_cache_drops_copies_that_are_not_in_use_and_nothing_else() {
    let [first, second, third] = ["a.txt.gz", "b.txt.gz", "c.txt.gz"].map(Large::new);
    let (cache, limit) = (first.cache(), 1_000_000);
    first.saved_late();
    let (old, own) = (copies(&cache).remove(0), cache.join("mine.txt"));
    write(&own, "not firebox's");

    let mut in_use = second.loader_with(&cache, limit);
    in_use.open(&Position::default()).unwrap();
    take(&mut in_use, 1);
    assert!(!old.exists() && own.exists());
    let size = || copies(&cache).iter().map(|copy| copy.metadata().unwrap().len()).sum::<u64>();
    eventually(|| size() > 1_025_000);

    assert_eq!(try_all(third.loader_with(&cache, limit)).unwrap(), third.batches.concat());
    assert!((1_025_000..1_030_000).contains(&size()));
}

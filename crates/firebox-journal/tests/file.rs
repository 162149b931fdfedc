//! The journal on disk.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::fs;
use std::path::Path;

use firebox_journal::Number;
use firebox_journal::entry::{Entry, Key, Part};
use firebox_journal::file::{NAME, Reader, Writer};
use firebox_journal::setup::Setup;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Its line grows with `ranks`.
fn entry(iteration: u64, ranks: usize) -> Entry {
    let part =
        Part { losses: vec![Number(0.1 / iteration as f64), Number(f64::NAN)], ..Part::default() };
    Entry {
        key: Key { iteration, after_step: false },
        backend: "host".into(),
        ranks: vec![part; ranks],
    }
}

fn write(folder: &Path, from: u64, to: u64, ranks: usize) {
    let mut writer = Writer::open(folder, from).unwrap();
    (from + 1..=to).for_each(|iteration| writer.append(&entry(iteration, ranks)).unwrap());
}

fn read(folder: &Path) -> (Vec<Entry>, Option<String>) {
    let mut reader = Reader::open(folder).unwrap().unwrap();
    (reader.by_ref().map(Result::unwrap).collect(), reader.damage())
}

#[test]
fn a_resume_rewinds_however_long_the_lines_and_the_tail_are() {
    for (ranks, length) in [(1, 3000), (4000, 6)] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), 0, length, ranks);
        write(folder.path(), 2, 4, ranks);
        assert_eq!(read(folder.path()), ((1..=4).map(|it| entry(it, ranks)).collect(), None));
    }
}

#[test]
fn a_run_that_starts_over_keeps_the_old_journal_aside() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), 0, 5, 1);
    let old = fs::read(folder.path().join(NAME)).unwrap();
    write(folder.path(), 0, 1, 1);
    assert_eq!(read(folder.path()).0, [entry(1, 1)]);
    assert_eq!(fs::read(folder.path().join("journal.previous.jsonl")).unwrap(), old);
}

#[test]
fn a_newer_format_is_named() {
    let (folder, line) = (tempfile::tempdir().unwrap(), r#"{"version":2,"iteration":1"#);
    let sealed = format!("{line},\"crc\":\"{:08x}\"}}\n", crc32c::crc32c(line.as_bytes()));
    fs::write(folder.path().join(NAME), sealed).unwrap();
    let error = Reader::open(folder.path()).unwrap().unwrap().next().unwrap().unwrap_err();
    assert!(error.to_string().ends_with("journal format 2 needs a newer firebox"), "{error}");
}

#[test]
fn format_1_opens_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let (entries, damage) = read(&folder);
    assert_eq!((entries.len(), damage), (24, None));
    let copy = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(copy.path(), 0).unwrap();
    entries.iter().for_each(|entry| writer.append(entry).unwrap());
    assert_eq!(fs::read(copy.path().join(NAME)).unwrap(), fs::read(folder.join(NAME)).unwrap());
    let setup = Setup::of(&folder, 1).unwrap();
    assert_eq!((&*setup.backend, setup.ranks, &*setup.hyperparams["shared"]), ("flex", 2, "true"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_never_gives_a_wrong_entry_nor_stops_a_resume(at: prop::sample::Index, flip in 1..=255u8, cuts: bool) {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), 0, 8, 1);
        let mut bytes = fs::read(folder.path().join(NAME)).unwrap();
        let at = at.index(bytes.len());
        bytes[at] ^= flip;
        fs::write(folder.path().join(NAME), &bytes[..if cuts { at } else { bytes.len() }]).unwrap();

        write(folder.path(), 6, 10, 1);
        let (entries, _) = read(folder.path());
        prop_assert!(entries.iter().all(|read| *read == entry(read.key.iteration, 1)));
        prop_assert!(entries.ends_with(&[7, 8, 9, 10].map(|iteration| entry(iteration, 1))));
        prop_assert!(cuts || entries.len() >= 8);
    }
}

//! Pickles, PyTorch's containers and NumPy's files, as the comparator reads them.

use std::fs;
use std::path::Path;

use firebox_core::Result;
use firebox_dump::{Comparator, Side};

use crate::Seeds;

/// firebox writes none of these formats. The scripts beside these files had the real libraries do that.
const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/firebox-dump/tests/files");
const LARGEST_SEED: usize = 16 << 10;

pub(crate) fn pickles(_: &Path) -> Result<Seeds> {
    seeds(&["pt", "pth", "pkl"])
}

pub(crate) fn arrays(_: &Path) -> Result<Seeds> {
    seeds(&["npy", "npz"])
}

fn seeds(extensions: &[&str]) -> Result<Seeds> {
    let mut seeds = Seeds::new();
    for folder in ["", "objects", "old"] {
        for file in fs::read_dir(Path::new(FILES).join(folder))? {
            let path = file?.path();
            if path.extension().is_some_and(|found| extensions.iter().any(|&it| found == it)) {
                seeds.push(without_checksums(fs::read(path)?));
            }
        }
    }
    seeds.retain(|seed| seed.len() <= LARGEST_SEED);
    Ok(seeds)
}

/// In the directory of a zip archive, a checksum of 0 is not checked.
fn without_checksums(mut bytes: Vec<u8>) -> Vec<u8> {
    for at in 0..bytes.len().saturating_sub(20) {
        if bytes[at..].starts_with(b"PK\x01\x02") {
            bytes[at + 16..at + 20].fill(0);
        }
    }
    bytes
}

pub(crate) fn read(folder: &Path, input: &[u8]) -> Result<()> {
    let path = folder.join("input.pt");
    fs::write(&path, input)?;
    let side = Side::open(path)?;
    let report = Comparator::new().all_statistics(true).compare(&side, &side)?;
    drop((report.to_string(), report.to_html()));
    side.names().take(1).try_for_each(|name| side.load(name).map(drop))
}

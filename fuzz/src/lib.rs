//! A fuzz target for each parser that firebox has of its own.
//!
//! A reader may refuse any input, but must not panic, hang or take much memory. Where a format has
//! checksums, its target adds them to each input, or no mutation would reach the parser behind them.

mod checkpoint;
mod etdump;
mod events;
mod journal;
mod stream;
mod tensors;

use std::path::Path;

use firebox_core::Result;

/// The inputs that a fuzzer starts from.
pub type Seeds = Vec<Vec<u8>>;

/// One format. Both functions get the same scratch folder.
#[derive(Debug)]
pub struct Target {
    /// What `cargo xtask fuzz` calls it.
    pub name: &'static str,
    /// Makes the seeds, and whatever else `read` needs in the folder.
    pub prepare: fn(&Path) -> Result<Seeds>,
    /// Does with an input all that a user could do with such a file.
    pub read: fn(&Path, &[u8]) -> Result<()>,
}

/// All targets.
pub const TARGETS: [Target; 8] = [
    Target { name: "pickle", prepare: tensors::pickles, read: tensors::read },
    Target { name: "npy", prepare: tensors::arrays, read: tensors::read },
    Target { name: "etdump", prepare: etdump::prepare, read: etdump::read },
    Target { name: "checkpoint", prepare: checkpoint::prepare, read: checkpoint::read },
    Target { name: "journal", prepare: journal::prepare, read: journal::read },
    Target { name: "events", prepare: events::prepare, read: events::read },
    Target { name: "stream-position", prepare: stream::positions, read: stream::resume },
    Target { name: "stream-cache", prepare: stream::edits, read: stream::read_edited_copy },
];

#[cfg(test)]
mod tests {
    use super::*;

    /// A target whose seeds are refused would only ever fuzz its first check.
    #[test]
    fn most_seeds_of_each_target_are_read() -> Result<()> {
        for Target { name, prepare, read } in TARGETS {
            let folder = tempfile::tempdir()?;
            let seeds = prepare(folder.path())?;
            let errors = Vec::from_iter(seeds.iter().flat_map(|it| read(folder.path(), it).err()));
            assert!(2 * errors.len() < seeds.len(), "{name}: {errors:?}");
        }
        Ok(())
    }
}

use std::path::Path;

use firebox_core::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Hyperparams;
use crate::entry::Entry;

/// A checksum of a record's step and values, but not of its time.
pub(super) type Fingerprint = u32;

/// A layout of files in a run's folder. A value of it is a position: it says how far they have
/// been written, and the default is their beginning.
pub(super) trait Format: Clone + Default + Serialize + DeserializeOwned {
    const KIND: &str;

    /// Whether histograms, texts and images have a place.
    const TAKES_MEDIA: bool = false;

    /// The file of hyper-parameters, if the layout has one.
    const HYPERPARAMS: Option<HyperparamsFile> = None;

    /// The size of the log up to here, in any unit.
    fn extent(&self) -> u64;

    /// Where the files end now, without a torn last record, which is removed. It is quick if they
    /// still end here.
    fn catch_up(&self, dir: &Path) -> Result<Self>;

    /// Removes everything after `target`, and says what is left.
    fn rewind(dir: &Path, target: &Self) -> Result<Self>;

    /// Makes `entries` durable. The files must end here.
    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()>;

    /// `None` for an entry that `append` leaves out.
    fn fingerprint(entry: &Entry) -> Option<Fingerprint>;

    /// The fingerprints of the whole records from here to `end`, or else to the end of the files.
    fn fingerprints(&self, dir: &Path, end: Option<&Self>) -> Result<Vec<Fingerprint>>;
}

pub(super) struct HyperparamsFile {
    pub(super) name: &'static str,
    pub(super) text: fn(&Hyperparams) -> Result<String>,
}

//! Which folders make a run.
//!
//! A walk lists the folders of logs and those of checkpoints. The *home* of each is its path without
//! trailing names such as `logs`, `version_3` or `checkpoints`. They are then grouped:
//!
//! 1. Each folder of checkpoints is a run.
//! 2. Logs join the checkpoints that their status file names, or else those whose home they lie in.
//! 3. The remaining logs are one run if they share their home and their version.
//!
//! No run has a format twice: a second `metrics.csv` is another run.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use firebox_checkpoint::internal::is_run_folder;
use firebox_core::internal::status;
use firebox_core::{Context, Result};

use crate::files::{CSV, JSON_LINES, is_event_file};
use crate::standing::read_report;

const MAX_DEPTH: usize = 16;
const NAMES_OF_LOGS: [&str; 11] = [
    "logs",
    "log",
    "firebox_logs",
    "lightning_logs",
    "csv",
    "csv_logs",
    "jsonl",
    "tensorboard",
    "tb",
    "tb_logs",
    "events",
];
/// Keras gives each of these a folder, with the same names of metrics.
const TRAINING: &str = "train";
const VALIDATIONS: [&str; 3] = ["validation", "val", "eval"];

/// The folders of one run. All paths are absolute.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    /// Each folder, with the prefix that its metrics' names get.
    pub(crate) logs: Vec<(PathBuf, &'static str)>,
    pub(crate) checkpoints: Option<PathBuf>,
}

#[derive(Debug)]
struct Logs {
    path: PathBuf,
    /// Whether it has CSV, JSON Lines and event files.
    formats: [bool; 3],
    is_firebox: bool,
    /// Subfolders whose event files belong to these logs, each with its prefix.
    parts: Vec<(PathBuf, &'static str)>,
}

/// The runs at or below `root`, which must be a canonical path.
pub(crate) fn places(root: &Path) -> Result<Vec<Place>> {
    root.read_dir().context(|| format!("cannot list {}", root.display()))?;
    let mut found = Found::default();
    found.walk(root, 0);
    let Found { logs, checkpoints, .. } = found;
    let home_of_checkpoints = |folder: &Path| {
        let is_usual = ["checkpoint", "ckpt"].iter().any(|word| name_of(folder).starts_with(word));
        folder.parent().filter(|_| is_usual && folder != root).unwrap_or(folder).to_owned()
    };
    let homes = Vec::from_iter(checkpoints.iter().map(|folder| home_of_checkpoints(folder)));
    let mut places = Vec::from_iter(checkpoints.iter().zip(&homes).map(|(folder, home)| {
        let is_own_home = homes.iter().filter(|other| *other == home).count() == 1;
        let path = if is_own_home { home.clone() } else { folder.clone() };
        (Place { path, checkpoints: Some(folder.clone()), logs: Vec::new() }, [false; 3])
    }));

    let mut loose = BTreeMap::<PathBuf, Vec<(Option<u64>, Logs)>>::new();
    // The newest version comes first, and so gets the checkpoints.
    let mut logs =
        Vec::from_iter(with_parts(logs).into_iter().map(|it| (home(&it.path, root), it)));
    logs.sort_by_key(|((_, version), _)| std::cmp::Reverse(*version));
    for ((home, version), logs) in logs {
        let owner = owner(&logs, &home, &checkpoints, &homes);
        if !owner.is_some_and(|index| logs.join(&mut places[index])) {
            // A start that was killed before it saved or trained anything is no run.
            let is_void = owner.is_some()
                && read_report(&logs.path).is_ok_and(|it| it.is_some_and(|it| it.iteration == 0));
            let home = if home == root { logs.path.clone() } else { home };
            loose.entry(home).or_default().extend((!is_void).then_some((version, logs)));
        }
    }
    let mut places = Vec::from_iter(places.into_iter().map(|(place, _)| place));
    for (home, all) in loose {
        let is_taken = places.iter().any(|place| place.path == home);
        places.extend(without_checkpoints((!is_taken).then_some(home), &all));
    }
    places.sort_by_cached_key(|place| natural_order(&place.path));
    Ok(places)
}

/// The index of the checkpoints that `logs` belong to.
fn owner(logs: &Logs, home: &Path, checkpoints: &[PathBuf], homes: &[PathBuf]) -> Option<usize> {
    if let Ok(Some(report)) = read_report(&logs.path) {
        let named = report.checkpoints?.checkpoints_beside(&logs.path.canonicalize().ok()?);
        let is_named = |folder: &PathBuf| folder.canonicalize().is_ok_and(|folder| folder == named);
        if let Some(index) = checkpoints
            .iter()
            .position(|folder| *folder == named)
            .or_else(|| checkpoints.iter().position(is_named))
        {
            return Some(index);
        }
    }
    let is_around = |&index: &usize| {
        homes[index] == home || logs.is_firebox && logs.path.starts_with(&homes[index])
    };
    (0..homes.len()).filter(is_around).max_by_key(|&index| homes[index].as_os_str().len())
}

/// Groups the logs that share `home` into runs. If there is only one, `home` is its path.
fn without_checkpoints(home: Option<PathBuf>, all: &[(Option<u64>, Logs)]) -> Vec<Place> {
    let mut runs = Vec::<(Option<u64>, (Place, [bool; 3]))>::new();
    for (version, logs) in all {
        if !runs.iter_mut().any(|(theirs, run)| theirs == version && logs.join(run)) {
            let mut run = (Place { path: logs.path.clone(), ..Place::default() }, [false; 3]);
            logs.join(&mut run);
            runs.push((*version, run));
        }
    }
    if let ([(_, (only, _))], Some(home)) = (&mut runs[..], home)
        && (all.len() > 1 || all.iter().any(|(_, logs)| logs.is_firebox))
    {
        only.path = home;
    }
    runs.into_iter().map(|(_, (place, _))| place).collect()
}

impl Logs {
    /// Adds these to a run, unless that has one of their formats.
    fn join(&self, (place, formats): &mut (Place, [bool; 3])) -> bool {
        let fits = formats.iter().zip(self.formats).all(|(theirs, own)| !(*theirs && own));
        if fits {
            *formats = std::array::from_fn(|index| formats[index] || self.formats[index]);
            place.logs.extend([(self.path.clone(), "")].into_iter().chain(self.parts.clone()));
        }
        fits
    }
}

/// Gives each folder of event files that is only a part of a run to the folder above it. PyTorch's
/// `add_hparams` names such a one by the time.
fn with_parts(all: Vec<Logs>) -> Vec<Logs> {
    let paths = HashSet::<PathBuf>::from_iter(all.iter().map(|logs| logs.path.clone()));
    let mut wholes = BTreeMap::<PathBuf, Logs>::new();
    for logs in all {
        let (name, parent) = (name_of(&logs.path), logs.path.parent().unwrap_or(&logs.path));
        let has = |sibling: &str| paths.contains(&parent.join(sibling));
        let prefix = match &*name {
            _ if logs.is_firebox || logs.formats != [false, false, true] => None,
            TRAINING => VALIDATIONS.into_iter().any(has).then_some(""),
            name if VALIDATIONS.contains(&name) => has(TRAINING).then_some("val/"),
            name => (name.parse::<f64>().is_ok_and(|time| time > 1e9)
                && name.contains('.')
                && paths.contains(parent))
            .then_some(""),
        };
        let Some(prefix) = prefix else {
            wholes.insert(logs.path.clone(), logs);
            continue;
        };
        // A folder comes before those in it.
        let new = || Logs {
            path: parent.into(),
            formats: logs.formats,
            is_firebox: false,
            parts: Vec::new(),
        };
        wholes.entry(parent.into()).or_insert_with(new).parts.push((logs.path.clone(), prefix));
    }
    wholes.into_values().collect()
}

/// The home of a folder of logs, and its version.
fn home(mut folder: &Path, root: &Path) -> (PathBuf, Option<u64>) {
    let mut version = None;
    while let Some(parent) = folder.parent().filter(|_| folder != root) {
        let name = name_of(folder);
        match version_of(folder) {
            Some(number) if version.is_none() => version = Some(number),
            _ if NAMES_OF_LOGS.contains(&&*name) => {}
            _ => break,
        }
        folder = parent;
    }
    (folder.into(), version)
}

/// The folder above `logs`, if that is a `version_N`.
pub(crate) fn versioned(logs: &Path) -> Option<&Path> {
    version_of(logs).and(logs.parent())
}

fn version_of(folder: &Path) -> Option<u64> {
    name_of(folder).strip_prefix("version_")?.parse().ok()
}

#[derive(Default)]
struct Found {
    logs: Vec<Logs>,
    checkpoints: Vec<PathBuf>,
    /// The canonical paths of the visited folders, so that a loop of links ends.
    seen: HashSet<PathBuf>,
}

impl Found {
    fn walk(&mut self, folder: &Path, depth: usize) {
        if !folder.canonicalize().is_ok_and(|real| self.seen.insert(real)) {
            return;
        }
        let (mut names, mut below) = (Vec::new(), Vec::new());
        for child in folder.read_dir().into_iter().flatten().flatten() {
            let is_link = child.file_type().is_ok_and(|kind| kind.is_symlink());
            match child.file_type().is_ok_and(|kind| kind.is_dir())
                || is_link && child.path().is_dir()
            {
                true => below.push((is_link, child.path())),
                false => names.push(child.file_name().to_string_lossy().into_owned()),
            }
        }
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        // A build folder is large, and has no runs.
        if has("CACHEDIR.TAG") && depth > 0 {
            return;
        }
        let formats = [has(CSV), has(JSON_LINES), names.iter().any(|name| is_event_file(name))];
        if formats != [false; 3] || has(status::FILE) {
            self.logs.push(Logs {
                path: folder.into(),
                formats,
                is_firebox: has(".firebox-run"),
                parts: Vec::new(),
            });
        }
        if is_run_folder(folder) {
            self.checkpoints.push(folder.into());
        }
        // A run is named by its own folder rather than by a link to it.
        below.sort();
        below.retain(|(_, path)| depth < MAX_DEPTH && !name_of(path).starts_with('.'));
        below.iter().for_each(|(_, path)| self.walk(path, depth + 1));
    }
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// A key for sorting, by which `run_2` comes before `run_10`.
fn natural_order(path: &Path) -> Vec<Vec<u8>> {
    let pieces = path
        .as_os_str()
        .as_encoded_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |piece: &[u8]| {
        if piece[0].is_ascii_digit() { 20usize.saturating_sub(piece.len()) } else { 0 }
    };
    pieces.map(|piece| [&vec![b'0'; padding(piece)], piece].concat()).collect()
}

//! One side of a comparison, which may be a profile.

use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::{Context, Result, ensure};
use firebox_dump::Side;
use firebox_profile::EtDump;

use crate::output::complain;

pub(super) struct Input {
    pub side: Side,
    /// The files and folders that it is read from.
    pub paths: Vec<PathBuf>,
}

impl Input {
    /// A folder without dumps stands for its profile, if it has exactly one.
    pub(super) fn open(path: &Path, debug_buffer: Option<&Path>) -> Result<Self> {
        if EtDump::recognizes(path) {
            return Self::profile(path, debug_buffer);
        }
        let side = Side::open(path)?;
        let children = fs::read_dir(path).into_iter().flatten().flatten().map(|child| child.path());
        let mut paths: Vec<_> = children.chain([path.into()]).collect();
        if side.names().len() == 0
            && let [only] = *Vec::from_iter(paths.iter().filter(|path| EtDump::recognizes(path)))
        {
            let profile = Self::profile(only, debug_buffer)?;
            paths.extend(profile.paths);
            return Ok(Self { paths, ..profile });
        }
        ensure!(
            debug_buffer.is_none(),
            "{} is no profile, so it has no debug buffer",
            path.display()
        );
        Ok(Self { side, paths })
    }

    fn profile(path: &Path, debug_buffer: Option<&Path>) -> Result<Self> {
        let title = path.display().to_string();
        let profile = EtDump::open(path, debug_buffer)?;
        let tensors = profile.tensors().context(|| &title)?;
        let dropped = profile.dropped();
        if dropped.tensors > 0 || dropped.events > 0 {
            complain(format_args!("warning: {title} lacks what its profiler had no room for"));
        }
        let tensors = tensors.into_iter().map(|one| (one.run as u64, one.name, one.tensor));
        let buffer = profile.debug_buffer_path();
        let paths = [path].into_iter().chain(buffer).map(PathBuf::from).collect();
        Ok(Self { side: Side::from_steps(title, tensors), paths })
    }
}

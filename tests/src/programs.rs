//! Running the workspace's programs, and looking at what they leave.

#![allow(clippy::unwrap_used, clippy::panic, reason = "only tests use this")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The program at `path` below the build folder, such as `firebox` or `examples/train`.
pub fn built(path: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path =
        test.ancestors().nth(2).unwrap().join(path.to_owned() + std::env::consts::EXE_SUFFIX);
    assert!(path.exists(), "{} is not built: run `cargo xtask test`", path.display());
    path
}

/// What a program has printed, and its exit code.
#[derive(Debug)]
pub struct Answer {
    /// `None` if a signal has ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl Answer {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), out, err }
    }

    /// Fails unless it has exited with `code`, and has printed each of `phrases` somewhere.
    #[track_caller]
    pub fn assert(&self, code: i32, phrases: &[&str]) -> &Self {
        let Self { out, err, .. } = self;
        assert_eq!(self.code, Some(code), "{out}\n{err}");
        for phrase in phrases {
            assert!(
                out.contains(phrase) || err.contains(phrase),
                "no {phrase:?} in:\n{out}\n{err}"
            );
        }
        self
    }

    /// Its standard output as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// The bytes of each file below `folder`. A folder has none.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut all = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|child| child.unwrap().path()) {
        if path.is_dir() {
            all.extend(files(&path));
        }
        all.insert(path.clone(), std::fs::read(path).ok());
    }
    all
}

/// The text of a `metrics.csv` without the columns of `ResourceMonitor`, which no two runs share.
pub fn repeatable_columns(table: &str) -> String {
    let header = table.lines().next().unwrap_or_default().split(',');
    let is_kept = Vec::from_iter(header.map(|name| !name.starts_with("system/")));
    let line = |line: &str| {
        let cells = line.split(',').zip(&is_kept).filter(|&(_, &is_kept)| is_kept);
        Vec::from_iter(cells.map(|(cell, _)| cell)).join(",") + "\n"
    };
    table.lines().map(line).collect()
}

//! The `firebox` program, as a user calls it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "these are tests")]

mod checkpoint;
mod compare;
mod profile;
mod stored;
mod streams;
#[cfg(unix)]
mod sweep;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

#[derive(Debug, PartialEq)]
struct Answer {
    code: i32,
    out: String,
    err: String,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    fn assert_refused(&self, why: &str) {
        let is_error = self.code == 2 && self.out.is_empty() && self.err.starts_with("error: ");
        assert!(is_error && self.err.contains(why), "{self:?}");
    }
}

/// Runs the program in `dir`.
fn firebox(dir: impl AsRef<Path>, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Answer {
    let mut command = Command::new(env!("CARGO_BIN_EXE_firebox"));
    let output = command.current_dir(dir).args(words).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Answer { code: output.status.code().unwrap(), out, err }
}

fn cases(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases").join(kind)
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

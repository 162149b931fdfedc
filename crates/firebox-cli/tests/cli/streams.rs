//! Standard output and standard error may be a pipe whose reader has left, or a full disk.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::stored::FORMAT_1;

/// Calls with their exit codes. Those on the profile without its buffer, or with a loss, warn.
const CALLS: &[(&str, i32)] = &[
    ("compare --baseline-path baseline --target-path baseline", 0),
    ("compare --baseline-path baseline --target-path target --json", 1),
    ("compare --baseline-path profile.etdp --target-path profile.etdp --filter ^$", 2),
    ("compare --baseline-path profile.etdp --target-path profile.etdp", 0),
    ("compare --baseline-path missing --target-path target", 2),
    ("profile profile.etdp", 0),
    ("profile BARE --json", 0),
    ("profile missing", 2),
    ("checkpoint missing", 2),
    ("--no-such-flag", 2),
    ("--help", 0),
];

fn code(call: &str, out: Stdio, err: Stdio) -> Option<i32> {
    let dir = tempfile::tempdir().unwrap();
    let bare = dir.path().join("bare.etdp");
    fs::copy(Path::new(FORMAT_1).join("profile.etdp"), &bare).unwrap();
    let words = call.split(' ').map(|word| if word == "BARE" { &bare } else { Path::new(word) });
    let mut command = Command::new(env!("CARGO_BIN_EXE_firebox"));
    command.current_dir(FORMAT_1).args(words).stdout(out).stderr(err).status().unwrap().code()
}

fn closed() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

#[test]
fn closed_streams_keep_the_exit_code() {
    for &(call, expected) in CALLS {
        assert_eq!(code(call, closed(), closed()), Some(expected), "{call}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_error_keeps_the_exit_code_and_a_lost_answer_is_an_error() {
    let full = || fs::File::create("/dev/full").unwrap().into();
    for &(call, expected) in CALLS {
        assert_eq!(code(call, Stdio::null(), full()), Some(expected), "{call}");
        if call != "--help" {
            assert_eq!(code(call, full(), full()), Some(2), "{call}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_name_in_a_warning_cannot_steer_the_terminal() {
    let (dir, name) = (tempfile::tempdir().unwrap(), "lossy\x1b[2J.etdp");
    for (from, to) in [("profile.etdp", name), ("profile.bin", "debug.bin")] {
        fs::copy(Path::new(FORMAT_1).join(from), dir.path().join(to)).unwrap();
    }
    let err = crate::firebox(&dir, ["compare", "--baseline-path", name, "--target-path", name]).err;
    assert!(err.starts_with("warning: lossy") && !err.contains('\x1b'), "{err:?}");
}

use std::io::Write;
use std::path::{Path, PathBuf};

/// The folder of the recorded cases of one kind, such as `engine`.
pub fn cases(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(kind)
}

/// Says that the calling test is skipped for want of `what`.
///
/// # Panics
///
/// In CI, where nothing may be missing.
pub fn skip(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must provide {what}");
    let thread = std::thread::current();
    // Unlike `eprintln!`, this gets past the test harness.
    let _ = writeln!(std::io::stderr(), "skipped {}: needs {what}", thread.name().unwrap_or(""));
}

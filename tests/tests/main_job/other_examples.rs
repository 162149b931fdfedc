use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::tempdir;

use crate::{example, succeeds};

/// Kills the example after its first saves, and requires the weights and logs of an unbroken run.
fn check_resume(name: &str, options: &[&str]) {
    let job = |out: &Path| {
        let mut command = Command::new(example(name));
        command.env("BURN_DEVICE", "flex").args(options).arg("--out").arg(out);
        command
    };
    let (unbroken, killed) = (tempdir().unwrap(), tempdir().unwrap());
    succeeds(&mut job(unbroken.path()));

    let mut child = job(killed.path()).stderr(Stdio::null()).spawn().unwrap();
    let has_saved = || {
        let latest = firebox::checkpoint::Saved::latest(killed.path().join("checkpoints"));
        latest.is_ok_and(|latest| latest.summary().iteration > 0)
    };
    while !has_saved() {
        assert_eq!(child.try_wait().unwrap(), None, "it ended before its first save");
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success(), "it finished before it was killed");

    let said = String::from_utf8(succeeds(&mut job(killed.path())).stderr).unwrap();
    assert!(said.contains("resum"), "{said}");
    for file in ["weights.safetensors", "metrics.csv"] {
        let read = |out: &Path| fs::read(out.join(file)).unwrap();
        assert!(read(killed.path()) == read(unbroken.path()), "{file} differs");
    }
}

#[test]
fn the_gan_resumes_exactly() {
    check_resume("gan", &["--steps=200", "--checkpoint-every=25"]);
}

/// Its saves fall inside groups of accumulated gradients.
#[test]
fn the_language_model_resumes_exactly() {
    let text = concat!(env!("CARGO_MANIFEST_DIR"), "/../LICENSE-APACHE");
    check_resume("char_lm", &[text, "--steps=61", "--checkpoint-every=10", "--validate-every=20"]);
}

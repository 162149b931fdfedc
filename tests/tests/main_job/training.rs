use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{small_model, succeeds, summary, train};

fn run(backend: &str, options: &[&str]) -> Value {
    let out = tempdir().unwrap();
    succeeds(train(backend, out.path()).args(options));
    summary(out.path())
}

#[track_caller]
fn fails_with(command: &mut Command, words: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    let errors = Vec::from_iter(message.lines().filter(|line| line.starts_with("error: ")));
    assert_eq!((output.status.code(), errors.len()), (Some(1), 1), "{message}");
    assert!(words.iter().all(|word| errors[0].contains(word)), "{message}");
    assert!(!message.contains("panicked"), "{message}");
}

#[test]
fn the_default_job_learns_the_digits_and_logs_them() {
    let out = tempdir().unwrap();
    let printed = String::from_utf8(succeeds(&mut train("flex", out.path())).stdout).unwrap();
    let summary = summary(out.path());
    let accuracy = summary["test_accuracy"].as_f64().unwrap();
    assert!(accuracy >= 0.97, "{accuracy}");
    assert!(printed.contains(&format!("held-out accuracy: {accuracy:.4}")), "{printed}");
    let counts = ["backend", "epochs", "iterations", "resumed_from", "world_size"];
    assert_eq!(json!(counts.map(|key| &summary[key])), json!(["flex", 12, 540, null, 1]));

    let logs = out.path().join("logs/version_0");
    let mut table = csv::Reader::from_path(logs.join("metrics.csv")).unwrap();
    let column = table.headers().unwrap().iter().position(|key| key == "val/accuracy").unwrap();
    let logged = table.records().filter_map(|row| row.unwrap()[column].parse::<f64>().ok());
    let logged = Vec::from_iter(logged);
    assert_eq!((logged.len(), logged.last()), (12, Some(&accuracy)));
    let mut files = fs::read_dir(logs).unwrap().map(|file| file.unwrap().file_name());
    assert!(files.any(|name| name.to_string_lossy().contains("tfevents")));
}

#[test]
fn the_seed_decides_the_weights() {
    let backends = [
        ("flex", true),
        ("ndarray", cfg!(feature = "ndarray")),
        ("burn021-ndarray", cfg!(feature = "burn021-ndarray")),
    ];
    for (backend, _) in backends.into_iter().filter(|&(_, is_built)| is_built) {
        let model = small_model(backend);
        let weights =
            |seed| run(backend, &[model, "--epochs=1", "--seed", seed])["weights_sha256"].take();
        let first = weights("1");
        assert_eq!(weights("1"), first, "{backend}");
        assert_ne!(weights("2"), first, "{backend}");
    }
}

#[test]
fn missing_and_damaged_data_name_the_file_and_the_remedy() {
    let folder = tempdir().unwrap();
    let job = |data| {
        let mut command = train("flex", &folder.path().join("out"));
        command.args(["--data", data, "--data-dir"]).arg(folder.path());
        command
    };
    let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();

    let images = "train-images-idx3-ubyte";
    fails_with(&mut job("fashion-mnist"), &[images, "apt install dataset-fashion-mnist"]);
    write(images, &[0x803, u32::MAX, 28, 28].map(u32::to_be_bytes).concat());
    fails_with(&mut job("fashion-mnist"), &[images, "damaged", "it has 0 of"]);

    write("digits.csv", b"1,2,3\n");
    fails_with(&mut job("digits"), &["digits.csv is damaged", "line 1", "--data-dir"]);
    write("digits.csv.gz", b"\x1f\x8b cut short");
    fails_with(&mut job("digits"), &["digits.csv.gz is damaged"]);
    assert!(!folder.path().join("out").exists());
}

#[cfg(all(target_os = "linux", any(feature = "wgpu", feature = "burn021-wgpu")))]
#[test]
fn no_adapter_names_the_remedy() {
    let backends =
        [("wgpu", cfg!(feature = "wgpu")), ("burn021-wgpu", cfg!(feature = "burn021-wgpu"))];
    for (backend, _) in backends.into_iter().filter(|&(_, is_built)| is_built) {
        let out = tempdir().unwrap();
        let none = out.path().join("none.json");
        let drivers = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"];
        let mut job = train(backend, out.path());
        fails_with(job.envs(drivers.map(|name| (name, &none))), &["mesa-vulkan-drivers"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_error_causes_no_panic() {
    let (out, full) =
        (tempfile::tempdir().unwrap(), || std::fs::File::create("/dev/full").unwrap());
    let mut failing = train("nonesuch", out.path());
    assert_eq!(failing.stderr(full()).status().unwrap().code(), Some(1));
    let mut training = train("flex", out.path());
    succeeds(training.args(["--model=mlp", "--epochs=1", "--checkpoint-every=9"]).stderr(full()));
    let mut gan = std::process::Command::new(crate::example("gan"));
    gan.arg("--steps=2").arg("--out").arg(out.path().join("gan")).stdout(full()).stderr(full());
    assert_eq!(gan.status().unwrap().code(), Some(1));
    assert!(out.path().join("gan/weights.safetensors").exists());
}

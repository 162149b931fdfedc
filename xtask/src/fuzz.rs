use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo::{cargo, target_dir};
use crate::process::Run;

/// For one input. The readers' own limits let a small file grow to 1 GiB.
const MOST_MEGABYTES: u32 = 2560;
const MOST_SECONDS: u32 = 20;

/// LLVM's coverage for libFuzzer, which stable Rust allows without a sanitizer.
const FLAGS: [&str; 7] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    "-Cdebug-assertions",
    "-Copt-level=1",
];

/// Fuzzes the parsers with libFuzzer, under a cap on memory and time. Needs a C++ compiler.
///
/// Each target keeps its corpus, its log and the inputs that failed in `fuzz` of the build folder.
#[derive(clap::Args)]
pub(crate) struct Fuzz {
    /// By default, all of `fuzz/src/lib.rs`.
    targets: Vec<String>,
    /// For each target.
    #[arg(long, default_value_t = 180, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

impl Fuzz {
    pub(crate) fn run(self) -> Result<()> {
        let program = build()?;
        let listed = Command::new(&program).env_remove("FUZZ_TARGET").read()?;
        let (all, mut failed) = (Vec::from_iter(listed.lines()), Vec::new());
        for name in &self.targets {
            ensure!(all.contains(&&**name), "there is no target `{name}`, only {all:?}");
        }
        let is_chosen =
            |name: &&str| self.targets.is_empty() || self.targets.iter().any(|it| it == name);
        for name in all.into_iter().filter(is_chosen) {
            let (scratch, kept) = (tempfile::tempdir()?, target_dir().join("fuzz").join(name));
            fs::create_dir_all(kept.join("corpus"))?;
            let mut fuzzer = Command::new(&program);
            fuzzer.current_dir(&kept).env("FUZZ_TARGET", name).env("FUZZ_FOLDER", scratch.path());
            fuzzer.arg(format!("-max_total_time={}", self.seconds));
            fuzzer.arg(format!("-rss_limit_mb={MOST_MEGABYTES}"));
            fuzzer.arg(format!("-timeout={MOST_SECONDS}"));
            fuzzer.arg("corpus").arg(scratch.path().join("seeds"));
            let log = kept.join("log.txt");
            let status = fuzzer.stdout(Stdio::null()).stderr(fs::File::create(&log)?).status()?;
            let text = fs::read(&log)?;
            println!("{name}: {}", String::from_utf8_lossy(&text).lines().last().unwrap_or(""));
            failed.extend((!status.success()).then_some(log));
        }
        ensure!(failed.is_empty(), "see the findings in {failed:?}");
        Ok(())
    }
}

fn build() -> Result<PathBuf> {
    let version = cargo().arg("-vV").read()?;
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    let host = host.context("cargo does not name its host")?;
    // With an explicit target, build scripts and macros do not get the flags.
    let mut build = cargo();
    build.args(["build", "--package=firebox-fuzz", "--features=libfuzzer", "--target", host]);
    build.env("RUSTFLAGS", FLAGS.join(" ")).run()?;
    Ok(target_dir().join(host).join("debug/firebox-fuzz"))
}

//! Builds a release's programs, unchanged, against some version of the crates.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::{cargo, target_dir};
use crate::process::Run;
use crate::release::{Release, code_block};

/// Where each program's source is, below the examples.
const EXAMPLES: [(&str, &str); 4] = [
    ("train", "train/main.rs"),
    ("train021", "train021/main.rs"),
    ("gan", "gan.rs"),
    ("char_lm", "char_lm.rs"),
];

/// What the examples use besides firebox.
const DEPENDENCIES: [&str; 7] =
    ["burn", "burn021", "clap", "flate2", "serde", "serde_json", "sha2"];

/// The runs are short, so optimising Burn would take longer than it saves.
const PROFILE: &str = "[profile.dev]
debug = false
debug-assertions = false
overflow-checks = false
incremental = false
";

/// A folder with the examples, and the README's program as `readme`.
pub(super) struct Programs(PathBuf);

impl Programs {
    /// Builds them against the tree at `crates`. `label` tells the builds of one release apart.
    pub(super) fn build(release: Release, label: &str, crates: &Path) -> Result<Self> {
        eprintln!("== the programs of {} on the {label} crates", release.name());
        let source = release.source()?;
        let package = target_dir().join("compat").join(release.name()).join(label);
        fs::create_dir_all(&package)?;
        fs::write(package.join("readme.rs"), code_block(&source.join("README.md"), "rust")?)?;
        fs::write(package.join("Cargo.toml"), manifest(label, &source, crates)?)?;
        fs::copy(crates.join("Cargo.lock"), package.join("Cargo.lock"))?;
        cargo().current_dir(&package).args(["build", "--bins"]).run()?;

        // The other build has programs of the same names.
        for name in EXAMPLES.map(|(name, _)| name).into_iter().chain(["readme"]) {
            let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
            fs::copy(target_dir().join("debug").join(&file), package.join(&file))?;
        }
        Ok(Self(package))
    }

    pub(super) fn command(&self, name: &str) -> Command {
        Command::new(self.0.join(name))
    }
}

fn manifest(label: &str, source: &Path, crates: &Path) -> Result<String> {
    let firebox = crates.join("crates/firebox");
    let mut manifest = format!(
        r#"[workspace]
[package]
name = "{label}"
edition = "2024"
[[bin]]
name = "readme"
path = "readme.rs"
[lints.rust]
unexpected_cfgs = "allow"
[features]
default = ["flex", "burn021-ndarray"]
flex = ["firebox/flex"]
burn021-ndarray = ["firebox/burn021-ndarray"]
[dependencies]
firebox = {{ path = {firebox:?}, default-features = false }}
"#
    );
    let released = fs::read_to_string(source.join("Cargo.toml"))?;
    let is_used =
        |line: &&str| line.split_once(" = ").is_some_and(|(name, _)| DEPENDENCIES.contains(&name));
    // The profiles name crates too.
    let dependencies = released.lines().take_while(|line| !line.starts_with("[profile"));
    manifest.extend(dependencies.filter(is_used).flat_map(|line| [line, "\n"]));
    for (name, file) in EXAMPLES {
        let path = source.join("crates/firebox/examples").join(file);
        manifest += &format!("[[bin]]\nname = {name:?}\npath = {path:?}\n");
    }
    Ok(manifest + PROFILE)
}

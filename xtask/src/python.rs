//! Python environments for the tools that firebox is checked against.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{root, target_dir};
use crate::process::{Run, require};

/// The release of PyTorch, which ExecuTorch's compiled parts must match.
const TORCH: &str = "2.13";

/// Where installed tools are kept: `FIREBOX_TOOLS`, or else in the build folder.
pub(crate) fn tools_dir() -> PathBuf {
    std::env::var_os("FIREBOX_TOOLS").map_or_else(|| target_dir().join("tools"), PathBuf::from)
}

/// A folder of `xtask/python`, with an environment that has its `requirements.txt` installed.
#[derive(Debug)]
pub(crate) struct Python {
    scripts: PathBuf,
    environment: PathBuf,
}

impl Python {
    pub(crate) fn new(folder: &str) -> Result<Self> {
        let python = require("python3", "install Python 3.11 or later, with its `venv` module")?;
        Self::install(folder, &python, &[])
    }

    /// Like [`new`](Self::new), with PyTorch too.
    pub(crate) fn with_torch(folder: &str) -> Result<Self> {
        Self::install(folder, &torch()?, &["--system-site-packages"])
    }

    fn install(folder: &str, base: &Path, options: &[&str]) -> Result<Self> {
        let scripts = root().join("xtask/python").join(folder);
        let python = Self { scripts, environment: tools_dir().join(folder) };
        let list = python.scripts.join("requirements.txt");
        let wanted = fs::read_to_string(&list).with_context(|| list.display().to_string())?;
        install_once(&python.environment, &format!("{}\n{wanted}", base.display()), || {
            Command::new(base).args(["-m", "venv"]).args(options).arg(&python.environment).run()?;
            // Lines that start with `# no-deps:` name packages whose dependencies are not needed.
            let bare = wanted.lines().filter_map(|line| line.strip_prefix("# no-deps:"));
            let pip = || {
                let mut pip = python.module("pip");
                pip.args(["install", "--quiet"]);
                pip
            };
            bare.map(str::trim).try_for_each(|name| pip().args(["--no-deps", name]).run())?;
            pip().arg("--requirement").arg(&list).run()
        })?;
        Ok(python)
    }

    /// The environment's interpreter.
    pub(crate) fn interpreter(&self) -> PathBuf {
        self.environment.join("bin/python")
    }

    /// Runs a script of the folder.
    pub(crate) fn script(&self, name: &str) -> Command {
        let mut command = Command::new(self.interpreter());
        command.arg(self.scripts.join(name));
        command
    }

    /// Runs an installed module.
    pub(crate) fn module(&self, name: &str) -> Command {
        let mut command = Command::new(self.interpreter());
        command.args(["-m", name]);
        command
    }
}

/// An interpreter that has PyTorch.
fn torch() -> Result<PathBuf> {
    let folder = tools_dir().join("torch");
    let interpreter = folder.join("bin/python");
    install_once(&folder, TORCH, || {
        // conda-forge's build is a tenth the size of PyPI's, which brings CUDA along.
        let micromamba = require("micromamba", "it installs PyTorch; see mamba.readthedocs.io")?;
        Command::new(micromamba)
            .args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"])
            .arg(&folder)
            .args(["python=3.12", "numpy", "pyyaml", &format!("pytorch-cpu={TORCH}")])
            .run()
    })?;
    Ok(interpreter)
}

/// Fills `folder` anew, unless an installation of the same `contents` was completed there.
pub(crate) fn install_once(
    folder: &Path,
    contents: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let stamp = folder.join("installed.txt");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == contents) {
        return Ok(());
    }
    eprintln!("installing into {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    install()?;
    Ok(fs::write(stamp, contents)?)
}

//! Python environments for the tools that firebox is checked against.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::root;
use crate::process::{Run, require};
use crate::tools::{install_once, micromamba, tools_dir};

/// The release of PyTorch, which ExecuTorch's compiled parts must match.
const TORCH: &str = "2.13";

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
                // Most of their modules are never imported.
                pip.args(["install", "--quiet", "--no-warn-conflicts", "--no-compile"]);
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
    // conda-forge's build is far smaller than PyPI's, which brings CUDA along.
    let packages = ["python=3.12", "numpy", "pyyaml", &format!("pytorch-cpu={TORCH}")];
    install_once(&folder, TORCH, || micromamba(&folder, &packages))?;
    Ok(folder.join("bin/python"))
}

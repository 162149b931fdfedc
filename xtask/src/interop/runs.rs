use anyhow::Result;

use crate::cargo::{Build, fresh_dir};
use crate::process::{Run, require};
use crate::python::Python;

pub(super) fn run() -> Result<()> {
    let [firebox, small_fit] =
        Build::default().executables([("--bin", "firebox"), ("--bin", "small_fit")])?;
    let (python, work) = (Python::with_torch("runs")?, fresh_dir("interop/runs")?);
    let [chromium, tmux] =
        ["chromium", "tmux"].map(|it| require(it, &format!("on Debian, `apt install {it}`")));
    python.script("foreign.py").args([&firebox, &work]).run()?;
    python.script("browser.py").args([&firebox, &small_fit, &chromium?, &work]).run()?;
    python.script("terminal.py").args([&firebox, &small_fit, &tmux?, &work]).run()
}

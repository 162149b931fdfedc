use anyhow::Result;

use crate::cargo::Build;
use crate::process::Run;
use crate::python::Python;

pub(super) fn run() -> Result<()> {
    let program = Build::with(&["mlflow", "wandb"]).bin("log_sample")?;
    Python::new("loggers")?.script("check.py").arg(program).run()
}

//! Follows docs/porting.md.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{Build, fresh_dir, root};
use crate::comparison::Comparison;
use crate::process::Run;
use crate::python::Python;

/// Each mistake that the port can plant, and the layer that it is in.
const MISTAKES: [(&str, &str); 2] = [("epsilon", "blocks.1.norm"), ("activation", "blocks.0.act")];

pub(super) fn run() -> Result<()> {
    let (build, dir) = (Build::with(&["flex"]), fresh_dir("porting")?);
    let (program, reference) = (build.bin("port")?, dir.join("dump.pt"));
    Python::with_torch("pytorch")?.script("reference.py").arg(&dir).run()?;
    let port = |name: &str, options: &[&str]| {
        let out = dir.join(name);
        Command::new(&program).arg(&dir).arg(&out).args(options).run().map(|()| out)
    };
    let comparison = Comparison {
        firebox: build.bin("firebox")?,
        baseline: reference.clone(),
        flags: vec!["--rules".into(), root().join("xtask/python/pytorch/port.toml").into()],
    };
    println!("the port against PyTorch: {}", comparison.expect_match(&port("port", &[])?)?);
    let (mut suggest, draft) = (Command::new(&comparison.firebox), dir.join("draft.toml"));
    suggest.args(["compare", "--suggest-rules", "--baseline-path"]).arg(&reference);
    std::fs::write(&draft, suggest.arg("--target-path").arg(dir.join("port")).read()?)?;
    let drafted = Comparison { flags: vec!["--rules".into(), draft.into()], ..comparison.clone() };
    println!("with the suggested rules: {}", drafted.expect_match(&dir.join("port"))?);
    for (mistake, layer) in MISTAKES {
        let dumps = port(mistake, &["--mistake", mistake])?;
        let place = format!("divergence: {layer} at step 0 on rank 0");
        println!("a wrong {mistake} is found. {}", comparison.expect_divergence(&dumps, &place)?);
    }
    println!("the dumps and reports are in {}", dir.display());
    Ok(())
}

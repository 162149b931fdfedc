//! libFuzzer on the target that `FUZZ_TARGET` names. It works in `FUZZ_FOLDER`, and puts its seeds into
//! `seeds` there. Without a target it lists them.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use firebox_core::{Error, Result, bail};
use firebox_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<(&Target, PathBuf)> = LazyLock::new(|| {
    prepare().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        process::exit(2)
    })
});

fn prepare() -> Result<(&'static Target, PathBuf)> {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    };
    let Some(target) = TARGETS.iter().find(|target| target.name == name) else {
        bail!("there is no target `{name}`");
    };
    let folder = PathBuf::from(env::var("FUZZ_FOLDER").map_err(Error::new)?);
    let (scratch, seeds) = (folder.join("scratch"), folder.join("seeds"));
    [&scratch, &seeds].into_iter().try_for_each(fs::create_dir_all)?;
    for (number, seed) in (target.prepare)(&scratch)?.iter().enumerate() {
        fs::write(seeds.join(number.to_string()), seed)?;
    }
    Ok((target, scratch))
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| {
    let (target, scratch) = &*CHOSEN;
    // A message must be printable too.
    let _ = (target.read)(scratch, input).map_err(|error| error.to_string());
});

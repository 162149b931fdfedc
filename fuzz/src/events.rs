//! A TensorBoard event file. An input is its events, each after its length as a `u16`.

use std::fs;
use std::path::Path;

use firebox_core::{Error, Result};
use firebox_loggers::{Loggers, RunFolder, Status, TensorBoardLogger};
use firebox_runs::page::Page;
use firebox_runs::{Runs, table};

use crate::Seeds;

pub(crate) fn prepare(folder: &Path) -> Result<Seeds> {
    let whole = folder.join("whole");
    let loggers = Loggers::from(TensorBoardLogger::new(RunFolder::exact(&whole)));
    loggers.log_hyperparams(&serde_json::json!({"rate": 0.1, "name": "a", "is_big": true}))?;
    for step in 1..=3 {
        loggers.log_metrics(step, [("loss", 1.0 / step as f64), ("val/loss", 0.5)])?;
    }
    loggers.log_text(3, "note", "done")?;
    loggers.finalize(Status::Success)?;

    let mut seed = Vec::new();
    for file in fs::read_dir(whole)? {
        let path = file?.path();
        let is_events = path.is_file() && path.to_string_lossy().contains("tfevents");
        let bytes = if is_events { fs::read(path)? } else { continue };
        let mut rest = &bytes[..];
        while let Some(&length) = rest.first_chunk() {
            let (record, after) = rest.split_at(16 + usize::from(u16::from_le_bytes(length)));
            seed.extend(length.iter().chain(&record[12..record.len() - 4]));
            rest = after;
        }
    }
    fs::create_dir(folder.join("changed"))?;
    Ok(vec![seed])
}

pub(crate) fn read(folder: &Path, mut input: &[u8]) -> Result<()> {
    let (changed, mut file) = (folder.join("changed"), Vec::new());
    while let Some((&length, rest)) = input.split_first_chunk() {
        let Some((event, rest)) = rest.split_at_checked(u16::from_le_bytes(length).into()) else {
            break;
        };
        for bytes in [&(event.len() as u64).to_le_bytes()[..], event] {
            let checksum = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
            file.extend(bytes.iter().chain(&checksum.to_le_bytes()));
        }
        input = rest;
    }
    // What is left of the input stands for a damaged or half-written end.
    file.extend(input);
    fs::write(changed.join("events.out.tfevents.1"), file)?;

    let overview = Runs::find(&changed)?.into_overview();
    drop((table::of_runs(&overview), overview.to_json()));
    drop(Page::of(Runs::find(&changed)?).to_string());
    overview.faults().next().map_or(overview.check("loss"), |fault| Err(Error::new(fault.clone())))
}

//! A journal. An input is its lines, each cut before its checksum.

use std::fs;
use std::path::Path;

use firebox_core::{Error, Result};
use firebox_journal::compare::Comparison;
use firebox_journal::entry::{Entry, Key, Part, Samples, Summary};
use firebox_journal::file::{NAME, Reader, Writer};
use firebox_journal::{Hash, Number};

use crate::Seeds;

const SEAL: &str = ",\"crc\":\"";

pub(crate) fn prepare(folder: &Path) -> Result<Seeds> {
    fs::create_dir(folder.join("changed"))?;
    let mut writer = Writer::open(folder, 0)?;
    for iteration in 1..=3 {
        let summary = Some(Summary { hash: Some(Hash(iteration)), norm: Number(0.5) });
        let part = Part {
            samples: Some(Samples { count: 2, hash: Hash(9), indices: vec![4, 1] }),
            losses: vec![Number(1.0 / (3 - iteration) as f64)],
            batch_weight: Number(2.0),
            gradients: summary,
            weights: summary,
            ..Part::default()
        };
        let key = Key { iteration, after_step: iteration == 3 };
        writer.append(&Entry { key, backend: "host".into(), ranks: vec![part; 2] })?;
    }
    let text = fs::read_to_string(folder.join(NAME))?;
    let lines = Vec::from_iter(text.lines().filter_map(|line| Some(line.rsplit_once(SEAL)?.0)));
    Ok(vec![lines.join("\n").into()])
}

pub(crate) fn read(folder: &Path, input: &[u8]) -> Result<()> {
    let (changed, mut sealed) = (folder.join("changed"), Vec::new());
    for line in input.split(|&byte| byte == b'\n') {
        sealed.extend(line);
        sealed.extend(format!("{SEAL}{:08x}\"}}\n", crc32c::crc32c(line)).bytes());
    }
    fs::write(changed.join(NAME), sealed)?;
    let open = |folder| Reader::open(folder)?.ok_or_else(|| Error::new("there is no journal"));
    let mut reader = open(&changed)?;
    Comparison::of(open(folder)?, &mut reader, None)?;
    Comparison::of(open(&changed)?, open(folder)?, Some(0.01))?;
    Writer::open(&changed, 2)?;
    reader.damage().map_or(Ok(()), |damage| Err(Error::new(damage)))
}

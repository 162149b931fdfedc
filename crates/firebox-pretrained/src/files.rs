//! The files of a Hugging Face folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use firebox_core::internal::file::replace;
use firebox_core::internal::safetensors::{self, TensorFile};
use firebox_core::internal::text::printable;
use firebox_core::{Context, Error, HostTensor, Result, Tensors, bail, ensure};
use firebox_dump::internal::late_tensors;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// In the order in which transformers looks for them. Each may also be an index of shards.
const WEIGHT_FILES: [&str; 2] = [WEIGHTS, "pytorch_model.bin"];

/// What turns the user's input into tensors.
const PREPROCESSING: [&str; 14] = [
    "added_tokens.json",
    "chat_template.jinja",
    "generation_config.json",
    "merges.txt",
    "normalizer.json",
    "preprocessor_config.json",
    "sentencepiece.bpe.model",
    "special_tokens_map.json",
    "spiece.model",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
];

/// The tensors of a folder or a file. They are read when they are fetched.
pub(crate) fn tensors_at(path: &Path) -> Result<Tensors<HostTensor>> {
    if !path.metadata()?.is_dir() {
        return tensors_in(path);
    }
    for name in WEIGHT_FILES {
        let index = format!("{name}.index.json");
        if path.join(name).exists() {
            return tensors_in(&path.join(name)).context(|| name);
        } else if path.join(&index).exists() {
            return shards(path, &index);
        }
    }
    bail!("it has no {} and no index of shards", WEIGHT_FILES.join(" or "))
}

fn tensors_in(path: &Path) -> Result<Tensors<HostTensor>> {
    let tensors = match path.extension().is_some_and(|extension| extension == "safetensors") {
        true => TensorFile::open(File::open(path)?).map(|file| file.tensors),
        false => late_tensors(path),
    };
    let is_pointer =
        || fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"version https://git-lfs"));
    ensure!(
        tensors.is_ok() || path.metadata()?.len() > 1024 || !is_pointer(),
        "it is only a pointer of Git LFS; fetch the file with `git lfs pull`"
    );
    tensors
}

fn shards(folder: &Path, index: &str) -> Result<Tensors<HostTensor>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let Index { weight_map } = read_json(&folder.join(index))?;
    let mut tensors = Tensors::new();
    for shard in BTreeSet::from_iter(weight_map.values()) {
        let is_in_folder = Path::new(shard).file_name().is_some_and(|name| name == shard.as_str());
        ensure!(is_in_folder, "{index} names {shard:?}, which is no file of its folder");
        let found = tensors_in(&folder.join(shard)).context(|| printable(shard))?;
        tensors.extend(found.into_iter().filter(|(name, _)| weight_map.get(name) == Some(shard)));
    }
    match weight_map.iter().find(|(name, _)| !tensors.contains_key(*name)) {
        Some((name, shard)) => bail!("{shard:?} lacks {name:?}, which {index} lists"),
        None => Ok(tensors),
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || {
        let text = fs::read_to_string(path)?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(Error::new)
    };
    read().context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(Error::new)?;
    replace(path, |out| Ok(writeln!(out, "{text}")?))
}

pub(crate) fn write_tensors(path: &Path, tensors: &Tensors<HostTensor>) -> Result<()> {
    // transformers refuses a file that does not say whose it is.
    let metadata = [("format".into(), "pt".into())].into();
    replace(path, |out| safetensors::write(out, tensors, metadata, |_, _| {}))
}

pub(crate) fn copy_preprocessing(from: &Path, to: &Path) -> Result<()> {
    for name in PREPROCESSING.into_iter().filter(|name| from.join(name).exists()) {
        let copy = |out: &mut dyn Write| {
            Ok(std::io::copy(&mut File::open(from.join(name))?, out).map(drop)?)
        };
        replace(&to.join(name), copy)?;
    }
    Ok(())
}

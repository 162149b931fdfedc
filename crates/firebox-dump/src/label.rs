//! What identifies a dumped tensor, and how file names and metadata spell it.

use std::collections::{BTreeMap, HashMap};

use firebox_core::{Result, bail, ensure};

const SEPARATOR: &str = "___";
/// Metadata keys with this prefix are ours. All others are tags.
pub(crate) const RESERVED: &str = "firebox.";
const FORMAT: &str = "firebox.dump_format";
const VERSION: &str = "1";
const NAME_BYTES_IN_FILE_NAME: usize = 96;

pub(crate) type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Label {
    pub name: String,
    pub step: Option<u64>,
    pub rank: Option<u64>,
    /// Counts the dumps of one rank, across steps.
    pub dump_index: Option<u64>,
    pub tags: Tags,
}

impl Label {
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Reads SGLang's `key=value___key=value`. The name is empty unless a tag gives it.
    pub(crate) fn from_stem(stem: &str) -> Self {
        let mut pairs: Vec<(&str, String)> = Vec::new();
        for piece in stem.split(SEPARATOR) {
            // SGLang escapes nothing, so a value may hold the separator or end in a part of it.
            match (piece.split_once('='), pairs.last_mut()) {
                (Some((key, value)), Some((_, previous))) => {
                    let bare = key.trim_start_matches('_');
                    previous.push_str(&key[..key.len() - bare.len()]);
                    pairs.push((bare, value.into()));
                }
                (Some((key, value)), None) => pairs.push((key, value.into())),
                (None, Some((_, previous))) => previous.extend([SEPARATOR, piece]),
                (None, None) => break,
            }
        }
        let label = Self::from_pairs(pairs);
        // One number alone does not make a dump: Lightning calls a checkpoint `step=100`.
        let numbers = [label.step, label.rank, label.dump_index].into_iter().flatten().count();
        let is_dump = !label.name.is_empty() || numbers > 1;
        if is_dump { label } else { Self::default() }
    }

    pub(crate) fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let mut label = Self::default();
        for (key, value) in pairs {
            match (key, value.parse()) {
                ("name", _) => label.name = value,
                ("step" | "forward_pass_id", Ok(step)) => label.step = Some(step),
                ("rank", Ok(rank)) => label.rank = Some(rank),
                ("dump_index", Ok(index)) => label.dump_index = Some(index),
                _ => drop(label.tags.insert(key.into(), value)),
            }
        }
        label
    }

    /// The label in a safetensors header, if a dumper wrote it.
    pub(crate) fn from_metadata(metadata: &HashMap<String, String>) -> Result<Option<Self>> {
        let Some(version) = metadata.get(FORMAT) else { return Ok(None) };
        ensure!(version == VERSION, "dump format {version:.20} needs a newer firebox");
        let ours =
            metadata.iter().filter_map(|(k, v)| Some((k.strip_prefix(RESERVED)?, v.clone())));
        let tags = metadata.iter().filter(|(key, _)| !key.starts_with(RESERVED));
        let tags = tags.map(|(key, value)| (key.clone(), value.clone())).collect();
        match Self::from_pairs(ours) {
            label @ Self { step: Some(_), rank: Some(_), dump_index: Some(_), .. } => {
                Ok(Some(Self { tags, ..label }))
            }
            _ => bail!("the dump's metadata lacks its step, rank or index"),
        }
    }

    pub(crate) fn to_metadata(&self) -> HashMap<String, String> {
        let ours = self.fields().map(|(key, value)| (format!("{RESERVED}{key}"), value));
        ours.chain([(FORMAT.into(), VERSION.into())]).chain(self.tags.clone()).collect()
    }

    /// The whole label as SGLang would spell it, for filters to search.
    pub(crate) fn spelled(&self) -> String {
        let fields = self.fields().map(|(key, value)| format!("{key}={value}"));
        let tags = self.tags.iter().map(|(key, value)| format!("{key}={value}"));
        fields.chain(tags).collect::<Vec<_>>().join(SEPARATOR)
    }

    /// A short stem that is safe on every file system. The numbers make it unique.
    pub(crate) fn file_stem(&self) -> String {
        let safe = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '-' };
        let name: String = self.name.chars().take(NAME_BYTES_IN_FILE_NAME).map(safe).collect();
        let name = name.replace(SEPARATOR, "_-_").replace("..", ".-");
        Self { name, tags: Tags::new(), ..*self }.spelled()
    }

    fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        [("step", self.step), ("rank", self.rank), ("dump_index", self.dump_index)]
            .into_iter()
            .filter_map(|(key, number)| Some((key, number?.to_string())))
            .chain([("name", self.name.clone())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn underscores_and_equals_signs_stay_in_an_sglang_name() {
        for name in ["a___b", "lambda_", "grad__x", "k=v"] {
            let label = Label::from_stem(&format!("step=3___rank=1___name={name}___layer_id=2"));
            assert_eq!((&*label.name, label.step, label.rank), (name, Some(3), Some(1)));
            assert_eq!(label.tags, [("layer_id".into(), "2".into())].into());
        }
    }

    #[test]
    fn an_ordinary_file_name_has_no_label() {
        for stem in ["model", "lr=0.1", "a___name=b", "step=100", "rank=1", "step=1___lr=2"] {
            assert_eq!(Label::from_stem(stem), Label::default());
        }
    }
}

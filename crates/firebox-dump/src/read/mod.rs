//! Lists the tensors in a file of any supported format, reading only its headers.

mod extent;
mod numpy;
mod pickle;
mod rebuild;
mod torch;

use std::cmp::Ordering;
use std::path::Path;

use firebox_core::Result;

use self::extent::Archive;
pub(crate) use self::extent::Extent;
pub(crate) use self::rebuild::torch_name;
use crate::label::Label;
use crate::safetensors;
use crate::view::View;

/// A file with one of these endings is damaged, not unrelated, if its content is not recognised.
const EXTENSIONS: &[&str] = &["pt", "pth", "safetensors", "npy", "npz"];

/// One value of a side.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub label: Label,
    /// The name of its file, or nothing for a tensor in memory.
    pub file: Option<String>,
    /// Whether its name is a key among others in its file.
    pub is_keyed: bool,
    pub order: Order,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Tensor(View),
    /// A value of this Python type.
    Other(String),
    /// Why it cannot be read.
    Unreadable(String),
}

impl From<Result<View>> for Content {
    fn from(view: Result<View>) -> Self {
        view.map_or_else(|error| Self::Unreadable(error.to_string()), Self::Tensor)
    }
}

/// What the order of a side's entries is, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Name,
    Stored,
    Execution,
}

/// What a format's reader found in a file.
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub(crate) enum Found {
    /// The file is not one of tensors.
    Nothing,
    /// One value, with the label that the file gives it, if it does.
    One(Option<Label>, Content),
    Many(Vec<(String, Content)>, Order),
}

/// The values in a file: none if it is unrelated, and an unreadable one if it is damaged.
pub(crate) fn entries(path: &Path) -> Vec<Entry> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let outer = Label::from_stem(&stem);
    let is_dump = !outer.name.is_empty();
    let entry = |label: Label, is_keyed, order, content| Entry {
        order: if label.dump_index.is_some() { Order::Execution } else { order },
        label,
        file: path.file_name().map(|name| name.to_string_lossy().into()),
        is_keyed,
        content,
    };
    let whole_file = |content| {
        let name = if is_dump { outer.name.clone() } else { stem.to_string() };
        vec![entry(Label { name, ..outer.clone() }, false, Order::Name, content)]
    };
    let claims_tensors =
        || EXTENSIONS.iter().any(|&known| path.extension() == Some(known.as_ref()));
    match Extent::of_file(path).and_then(|file| read(file, is_dump)) {
        Ok(Found::One(Some(label), content)) => vec![entry(label, false, Order::Name, content)],
        Ok(Found::One(None, content)) => whole_file(content),
        Ok(Found::Many(mut values, _)) if is_dump && values.len() == 1 => {
            whole_file(values.remove(0).1)
        }
        Ok(Found::Many(values, order)) => values
            .into_iter()
            .map(|(name, content)| entry(Label { name, ..outer.clone() }, true, order, content))
            .collect(),
        Ok(Found::Nothing) if !claims_tensors() => Vec::new(),
        Ok(Found::Nothing) => whole_file(Content::Unreadable(
            "it is not a safetensors, torch.save, .npy or .npz file with tensors".into(),
        )),
        Err(error) => whole_file(Content::Unreadable(error.to_string())),
    }
}

fn read(file: Extent, is_dump: bool) -> Result<Found> {
    let head = file.head(32)?;
    if head.starts_with(numpy::MAGIC) {
        Ok(Found::One(None, numpy::read_array(file).into()))
    } else if head.starts_with(b"PK\x03\x04") {
        let archive = Archive::open(&file)?;
        let names = archive.names();
        let mut roots = names.iter().filter_map(|name| name.strip_suffix("data.pkl"));
        match roots.find(|root| root.ends_with('/')) {
            Some(root) => torch::read_zip(archive, root, is_dump),
            None => Ok(numpy::read_archive(archive, &names)),
        }
    } else if let Some(header_size) = safetensors::header_size(&head) {
        safetensors::read(&file, header_size)
    } else if head.windows(torch::LEGACY_MAGIC.len()).any(|bytes| bytes == torch::LEGACY_MAGIC) {
        torch::read_legacy(&file, is_dump)
    } else {
        Ok(Found::Nothing)
    }
}

/// Orders names so that `layer2` comes before `layer10`.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    fn runs(name: &str) -> impl Iterator<Item = (bool, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
            if !run[0].is_ascii_digit() {
                return (true, 0, run);
            }
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (false, digits.len(), digits)
        })
    }
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

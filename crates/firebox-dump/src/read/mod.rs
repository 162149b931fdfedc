//! Lists the tensors in a file of any supported format, without loading them.
//!
//! The content alone decides how a file is read. Its name only labels what was found, and tells a
//! damaged file from an unrelated one.
//!
//! `format` tells the container from the first bytes, and `saved` opens those that Python writes.
//! In those, `pickle` reads the objects as data and `search` walks them, while `torch` and `numpy`
//! recognise the tensors. Each becomes a view that says where in the file its bytes are.

mod archive;
mod format;
mod numpy;
mod parts;
mod pickle;
mod saved;
mod search;
mod torch;

use std::path::Path;
use std::sync::Arc;

use firebox_core::Result;

use self::archive::Archive;
use self::format::Format;
pub(crate) use self::torch::storage::torch_name;
use crate::entry::{Content, Entry, Found, Order, join};
use crate::extent::Extent;
use crate::label::Label;
use crate::limits::Budget;
use crate::safetensors;

const EXTENSIONS: &[&str] = &["pt", "pth", "ckpt", "safetensors", "npy", "npz", "pkl", "pickle"];
const COMPRESSIONS: &[&str] = &["gz", "bz2", "xz", "zst"];

/// Whether a file's name promises tensors, so that other content is damage.
pub(crate) fn promises_tensors(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let endings = name.split('.').skip(1).filter(|ending| !COMPRESSIONS.contains(ending));
    endings.last().is_some_and(|ending| EXTENSIONS.contains(&ending))
}

/// The values in a file. A damaged file gives one unreadable entry. A file of no known format gives
/// `None`, or with `must_be` counts as damaged.
pub(crate) fn entries(path: &Path, must_be: bool) -> Option<Vec<Entry>> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let outer = Label::from_stem(&stem);
    let is_named = !outer.name.is_empty();
    let is_dump = is_named && outer.step.or(outer.rank).or(outer.dump_index).is_some();
    let own = Label { name: if is_named { outer.name.clone() } else { stem.into() }, ..outer };

    let entry = |label: Label, is_keyed, order, content| Entry {
        order: if label.dump_index.is_some() { Order::Execution } else { order },
        label,
        file: path.file_name().map(|name| name.to_string_lossy().into()),
        is_keyed,
        content,
        holder: None,
    };
    let whole = |label: &Label, content| entry(label.clone(), false, Order::Name, content);
    let keyed = |values: Vec<(String, Content)>, order| {
        Vec::from_iter(values.into_iter().map(|(name, content)| match name.is_empty() {
            true => whole(&own, content),
            false => entry(Label { name, ..own.clone() }, true, order, content),
        }))
    };

    let found = Extent::of_file(path).and_then(|file| read(path, &file, is_dump, must_be));
    Some(match found {
        Ok(Found::Nothing) if !must_be => return None,
        Ok(Found::Nothing) => vec![whole(&own, Content::Unreadable(format::UNKNOWN.into()))],
        Err(error) => vec![whole(&own, Content::Unreadable(error.to_string()))],
        Ok(Found::One(label, content)) => vec![whole(label.as_ref().unwrap_or(&own), content)],
        Ok(Found::Many(mut values, _)) if is_named && values.len() == 1 => {
            vec![whole(&own, values.remove(0).1)]
        }
        Ok(Found::Many(values, order)) => keyed(values, order),
        Ok(Found::Object { label: None, tensors, .. }) if !is_dump && !tensors.is_empty() => {
            keyed(tensors, Order::Stored)
        }
        Ok(Found::Object { label, itself, tensors }) => {
            let dump = whole(label.as_ref().filter(|_| !is_named).unwrap_or(&own), itself);
            if tensors.is_empty() { vec![dump] } else { within(dump, tensors) }
        }
    })
}

/// The tensors in the value of a dump, named after it.
fn within(dump: Entry, tensors: Vec<(String, Content)>) -> Vec<Entry> {
    let dump = Arc::new(dump);
    let entry = |(path, content): (String, Content)| Entry {
        label: Label { name: join(&dump.label.name, &path), ..dump.label.clone() },
        file: dump.file.clone(),
        is_keyed: !path.is_empty(),
        order: dump.order,
        content,
        holder: Some(dump.clone()),
    };
    tensors.into_iter().map(entry).collect()
}

fn read(path: &Path, file: &Extent, is_dump: bool, must_be: bool) -> Result<Found> {
    match Format::of(&file.head(format::HEAD_BYTES)?) {
        Some(Format::Safetensors { header_size }) => safetensors::read(file, header_size),
        Some(Format::Npy) => {
            Ok(Found::Many(saved::read_npy(file, &mut Budget::new())?, Order::Stored))
        }
        Some(Format::Zip) => saved::read_zip(Archive::open(path, file)?, is_dump),
        Some(Format::Tar) => match torch::tar::open(path, file)? {
            Some(container) => saved::read_container(container, is_dump),
            None => Ok(Found::Nothing),
        },
        Some(Format::Legacy) => saved::read_container(torch::legacy::open(file)?, is_dump),
        Some(Format::Pickle) => saved::read_pickles(file, is_dump),
        Some(Format::MaybePickle) => saved::read_pickles(file, is_dump).or_else(|error| {
            if must_be { Err(error.context(format::UNKNOWN)) } else { Ok(Found::Nothing) }
        }),
        None => Ok(Found::Nothing),
    }
}

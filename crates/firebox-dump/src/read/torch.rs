//! The two containers of `torch.save`, and the search for tensors in the saved object.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use firebox_core::{Result, bail, ensure};

use super::extent::Archive;
use super::pickle::{Id, Object, Pickle};
use super::rebuild::{Rebuilder, Storage, Storages};
use super::{Content, Extent, Found, Order};
use crate::label::Label;
use crate::limits;

/// The pickled number with which the legacy container begins.
pub(super) const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// What SGLang puts in `meta` besides the tags.
const NOT_TAGS: &[&str] = &["world_rank", "world_size", "dims", "tokenizer_path"];
const META_KEYS: usize = 64;

/// Reads the zip container whose members' names begin with `root`.
pub(super) fn read_zip(mut archive: Archive<'_>, root: &str, is_dump: bool) -> Result<Found> {
    let pickle = archive.member(&format!("{root}data.pkl"))?;
    let pickle = Pickle::read(BufReader::new(pickle.open(0)?))?;
    // Older versions wrote no byte order.
    let big_endian = match archive.member(&format!("{root}byteorder")) {
        Ok(order) => order.head(3)? == b"big",
        Err(_) => false,
    };
    let storages = &mut |key: &str| archive.member(&format!("{root}data/{key}"));
    interpret(Rebuilder { pickle: &pickle, storages, big_endian }, is_dump)
}

/// Reads five pickles, and then the storages, each after its number of elements.
pub(super) fn read_legacy(file: &Extent, is_dump: bool) -> Result<Found> {
    let mut input = BufReader::new(file.open(0)?).take(file.len);
    for _magic_version_and_system in 0..3 {
        Pickle::read(&mut input)?;
    }
    let pickle = Pickle::read(&mut input)?;
    let keys = Pickle::read(&mut input)?;
    let mut at = file.len - input.limit();

    let mut sizes = HashMap::new();
    for object in pickle.objects() {
        if let Object::Persistent(id) = object
            && let Ok(storage) = Storage::parse(&pickle, *id)
        {
            sizes.entry(storage.key).or_insert(storage.bytes);
        }
    }
    let mut places = HashMap::new();
    for key in keys.items(keys.root).unwrap_or_default() {
        let Some((key, bytes)) = keys.str(*key).and_then(|key| sizes.remove_entry(key)) else {
            bail!("the file lists a storage of unknown type or size");
        };
        let start = at.saturating_add(8);
        places.insert(key, (start, bytes));
        at = start.saturating_add(bytes);
    }
    let storages: Storages<'_> = &mut |key| match places.get(key) {
        Some(&(start, bytes)) => file.part(start, bytes),
        None => bail!("the file lacks storage `{key}`"),
    };
    interpret(Rebuilder { pickle: &pickle, storages, big_endian: false }, is_dump)
}

/// `is_dump` says that the file's name marks it as one value, even if that is a dict or a tuple.
fn interpret(mut rebuilder: Rebuilder<'_>, is_dump: bool) -> Result<Found> {
    let pickle = rebuilder.pickle;
    let meta = pickle.get(pickle.root, "meta").filter(|&meta| pickle.pairs(meta).is_some());
    // A state dict may well have a key `value` among others.
    let keys = pickle.pairs(pickle.root).map_or(0, <[_]>::len);
    let is_wrapper = is_dump || keys == 1 + usize::from(meta.is_some());
    let wrapped = pickle.get(pickle.root, "value").filter(|_| is_wrapper);
    let value = wrapped.unwrap_or(pickle.root);
    let label = wrapped.and(meta).filter(|_| !is_dump).and_then(|meta| read_meta(pickle, meta));

    if let Some(tensor) = rebuilder.tensor(value) {
        return Ok(Found::One(label, tensor.into()));
    }
    let mut search = Search { rebuilder, tensors: Vec::new(), budget: limits::PATH_BYTES };
    if !is_dump && label.is_none() {
        search.visit(value, "", 0)?;
    }
    Ok(if search.tensors.is_empty() {
        Found::One(label, Content::Other(pickle.type_name(value).into()))
    } else {
        Found::Many(search.tensors, Order::Stored)
    })
}

fn read_meta(pickle: &Pickle, meta: Id) -> Option<Label> {
    let pairs = pickle.pairs(meta)?.iter().take(META_KEYS).filter_map(|&[key, value]| {
        let key = pickle.str(key).filter(|key| !NOT_TAGS.contains(key))?;
        let is_short = pickle.str(value).is_none_or(|text| text.len() <= 1 << 16);
        Some((limits::excerpt(key), is_short.then(|| pickle.text(value))??))
    });
    Some(Label::from_pairs(pairs)).filter(|label| !label.name.is_empty())
}

/// Collects the tensors in nested dicts, lists and tuples under dotted paths.
struct Search<'a> {
    rebuilder: Rebuilder<'a>,
    tensors: Vec<(String, Content)>,
    /// A small pickle that shares its containers can have astronomically many paths.
    budget: usize,
}

impl Search<'_> {
    fn visit(&mut self, id: Id, path: &str, depth: usize) -> Result<()> {
        let (pickle, most) = (self.rebuilder.pickle, limits::NESTING);
        ensure!(depth <= most, "the object is nested more than {most} deep, which is the limit");
        if let Some(tensor) = self.rebuilder.tensor(id) {
            self.spend(256)?;
            self.tensors.push((path.into(), tensor.into()));
        }
        let pairs = pickle.pairs(id).unwrap_or_default().iter().map(|&[k, v]| (Some(k), v));
        let items = pickle.items(id).unwrap_or_default().iter().map(|&item| (None, item));
        for (position, (key, child)) in pairs.chain(items).enumerate() {
            self.spend(8)?;
            if let Object::Dict(_) | Object::List(_) | Object::Tuple(_) | Object::Call { .. } =
                pickle[child]
            {
                let key = key.and_then(|key| pickle.text(key));
                let key = key.unwrap_or_else(|| position.to_string());
                self.spend(path.len() + key.len())?;
                let path = if depth == 0 { key } else { format!("{path}.{key}") };
                self.visit(child, &path, depth + 1)?;
            }
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        let limit = limits::PATH_BYTES >> 20;
        ensure!(
            bytes <= self.budget,
            "listing the object takes over {limit} MiB, which is the limit"
        );
        self.budget -= bytes;
        Ok(())
    }
}

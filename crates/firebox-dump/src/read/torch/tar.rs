//! PyTorch's first container, in which some pretrained models still circulate.
//!
//! It is a tar archive. `storages` has the data, `tensors` says how each tensor lies in a storage,
//! and `pickle` is the object, which refers to both by key.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use firebox_core::{Context, Result, bail};

use super::storage::{Class, Container, Storage, Storages, empty, key_of, malformed};
use crate::extent::Extent;
use crate::limits::{self, Budget};
use crate::read::pickle::machine::Stream;
use crate::view::View;

/// PyTorch wrote four.
const MEMBERS: usize = 8;

/// `None` if it is some other archive.
pub(crate) fn open(path: &Path, file: &Extent) -> Result<Option<Container>> {
    let mut archive = tar::Archive::new(File::open(path)?);
    let mut members = HashMap::new();
    // Raw, because the crate would load a header of any size.
    for member in archive.entries_with_seek()?.raw(true).take(2 * MEMBERS) {
        let member = member.context(|| "the archive is damaged or cut short")?;
        members.insert(member.path_bytes().to_vec(), (member.raw_file_position(), member.size()));
    }
    let member = |name: &str| members.get(name.as_bytes()).map(|&(at, len)| file.part(at, len));
    let [Some(storages), Some(tensors), Some(pickle)] =
        ["storages", "tensors", "pickle"].map(member)
    else {
        return Ok(None);
    };
    let mut budget = Budget::new();
    let storages = read_storages(&storages?, &mut budget).context(|| "`storages`")?;
    let mut views = read_tensors(&tensors?, &storages, &mut budget).context(|| "`tensors`")?;
    for (key, storage) in storages {
        views.insert(key, storage.whole()?);
    }
    let pickle = Stream::open(&pickle?, 0)?.pickle()?;
    Ok(Some(Container { pickle, storages: Storages::Tar(views), unread: 0 }))
}

/// Their number; for each `(key, device, class)`, a count and the data; and a list of views.
fn read_storages(member: &Extent, budget: &mut Budget) -> Result<HashMap<String, Storage>> {
    let (mut stream, mut storages) = (Stream::open(member, 0)?, HashMap::new());
    for _ in 0..count(&mut stream, budget)? {
        let head = stream.pickle()?;
        let Some(&[key, _device, class]) = head.items(head.root) else { return Err(malformed()) };
        let (class, count) = (Class::parse(&head, class)?, size(&mut stream)?);
        let data = member.part(stream.position(), class.bytes(count))?;
        stream.skip(data.len)?;
        storages.insert(key_of(&head, key)?, Storage { data, class, count, big_endian: false });
    }
    let views = stream.pickle()?;
    for &view in views.items(views.root).unwrap_or_default() {
        let Some(&[key, root, offset, count]) = views.items(view) else { return Err(malformed()) };
        budget.spend_on_tensor(0)?;
        let root = find(&storages, &key_of(&views, root)?)?;
        storages.insert(key_of(&views, key)?, root.part(views.size(offset)?, views.size(count)?)?);
    }
    Ok(storages)
}

/// Their number; and for each `(key, storage, class)`, its rank, shape, strides and offset.
fn read_tensors(
    member: &Extent,
    storages: &HashMap<String, Storage>,
    budget: &mut Budget,
) -> Result<HashMap<String, View>> {
    let (mut stream, mut tensors) = (Stream::open(member, 0)?, HashMap::new());
    for _ in 0..count(&mut stream, budget)? {
        let head = stream.pickle()?;
        let Some(&[key, storage, _class]) = head.items(head.root) else { return Err(malformed()) };
        // Only the first four of these eight bytes mean anything.
        let rank = stream.number()? as u32 as usize;
        limits::check_dimensions(rank)?;
        let mut sizes = || (0..rank).map(|_| size(&mut stream)).collect::<Result<Vec<_>>>();
        let (shape, strides, offset) = (sizes()?, sizes()?, size(&mut stream)?);
        let tensor = if rank == 0 {
            empty()?
        } else {
            let storage = find(storages, &key_of(&head, storage)?)?;
            storage.tensor(storage.class.dtype_name, offset, shape, &strides)?
        };
        tensors.insert(key_of(&head, key)?, tensor);
    }
    Ok(tensors)
}

fn count(stream: &mut Stream, budget: &mut Budget) -> Result<usize> {
    let pickle = stream.pickle()?;
    let count = pickle.size(pickle.root)?;
    (0..count).try_for_each(|_| budget.spend_on_tensor(0))?;
    Ok(count)
}

fn size(stream: &mut Stream) -> Result<usize> {
    stream.number()?.try_into().map_err(|_| malformed())
}

fn find<'a>(storages: &'a HashMap<String, Storage>, key: &str) -> Result<&'a Storage> {
    let Some(storage) = storages.get(key) else { bail!("the file lacks storage `{key}`") };
    Ok(storage)
}

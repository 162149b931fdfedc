//! The container before PyTorch 1.6: five pickles, and then the storages, each after its size.

use std::collections::HashMap;

use firebox_core::{Result, bail};

use super::storage::{Container, Reference, Storages, key_of};
use crate::extent::Extent;
use crate::read::pickle::machine::Stream;
use crate::read::pickle::object::Object;

pub(crate) fn open(file: &Extent) -> Result<Container> {
    let mut stream = Stream::open(file, 0)?;
    for _magic_version_and_system in 0..3 {
        stream.pickle()?;
    }
    let (pickle, keys) = (stream.pickle()?, stream.pickle()?);

    let mut sizes = HashMap::new();
    for object in pickle.objects() {
        if let Object::Persistent(id) = object
            && let Ok(Reference { key, class, count, .. }) = Reference::parse(&pickle, *id)
        {
            sizes.entry(key).or_insert(class.bytes(count));
        }
    }
    let (mut places, mut at) = (HashMap::new(), stream.position());
    for &key in keys.items(keys.root).unwrap_or_default() {
        let Some((key, bytes)) = sizes.remove_entry(&key_of(&keys, key)?) else {
            bail!("the file lists a storage of unknown type or size");
        };
        let start = at.saturating_add(8);
        places.insert(key, (start, bytes));
        at = start.saturating_add(bytes);
    }
    let storages = Storages::Legacy { file: file.clone(), places };
    Ok(Container { pickle, storages, unread: file.len.saturating_sub(at) })
}

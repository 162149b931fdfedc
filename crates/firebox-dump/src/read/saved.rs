//! Reads the files in which Python saves objects: those of `torch.save` and NumPy, and pickles.

use firebox_core::{Error, Result};

use super::archive::Archive;
use super::format::{Format, HEAD_BYTES, NPY_MAGIC};
use super::numpy::npy;
use super::pickle::machine::Stream;
use super::pickle::object::{Id, Pickle};
use super::search::Search;
use super::torch::storage::{Container, Storages};
use crate::entry::{Content, Found, Order, join};
use crate::extent::Extent;
use crate::label::Label;
use crate::limits::{self, Budget};

/// What SGLang puts in `meta` besides the tags.
const NOT_TAGS: &[&str] = &["world_rank", "world_size", "dims", "tokenizer_path"];
const META_KEYS: usize = 64;

type Values = Vec<(String, Content)>;

/// The arrays of a `.npy` file: one, unless it has fields or objects, or was appended to.
pub(super) fn read_npy(file: &Extent, budget: &mut Budget) -> Result<Values> {
    let (mut values, mut rest) = (Vec::new(), file.clone());
    for position in 0.. {
        let (array, start) = npy::read_header(&rest)?;
        let (found, end) = if array.element.has_objects {
            let mut stream = Stream::open(&rest, start)?;
            let pickle = stream.pickle().map_err(|error| {
                error.context("an array of objects is not supported without a sound pickle")
            })?;
            let mut search = Search::new(&pickle, Storages::None, budget);
            search.visit(pickle.root)?;
            (search.finish(), stream.position())
        } else {
            (array.views(&rest, start), start.saturating_add(array.bytes()))
        };
        let path = if position == 0 { String::new() } else { position.to_string() };
        for (key, content) in found {
            budget.spend_on_tensor(key.len())?;
            values.push((join(&path, &key), content));
        }
        // The size of some types that cannot be read is not known.
        if end >= rest.len || array.element.size == 0 && !array.element.has_objects {
            break;
        }
        rest = rest.seekable()?.part(end, rest.len - end)?;
        if rest.head(NPY_MAGIC.len())? != NPY_MAGIC {
            values.push(leftover(rest.len));
            break;
        }
    }
    Ok(values)
}

fn leftover(bytes: u64) -> (String, Content) {
    ("(rest)".into(), Content::Unreadable(format!("{bytes} more bytes follow what was saved")))
}

/// Reads PyTorch's zip container, or else an `.npz`.
pub(super) fn read_zip(mut archive: Archive, is_dump: bool) -> Result<Found> {
    let (names, mut budget) = (archive.names(), Budget::new());
    let mut roots = names.iter().filter_map(|name| name.strip_suffix(b"data.pkl"));
    let Some(root) = roots.find(|root| root.ends_with(b"/")) else {
        let values = read_members(&mut archive, &names, &mut budget)?;
        let has_arrays = values.iter().any(|(_, content)| !matches!(content, Content::Other(_)));
        return Ok(if has_arrays { Found::Many(values, Order::Stored) } else { Found::Nothing });
    };

    let strangers = Vec::from_iter(names.iter().filter(|name| !name.starts_with(root)).cloned());
    let mut more = read_members(&mut archive, &strangers, &mut budget)?;
    more.retain(|(_, content)| !matches!(content, Content::Other(_)));
    // TorchScript keeps the weights of a frozen module here.
    if archive.has(&[root, b"constants.pkl"].concat()) {
        let (pickle, storages) = open_pickle(&mut archive, root, b"constants")?;
        let mut search = Search::new(&pickle, storages, &mut budget);
        search.visit_as("constants", pickle.root)?;
        more.extend(search.finish());
    }
    let (pickle, storages) = open_pickle(&mut archive, root, b"data")?;
    interpret(&pickle, storages, more, is_dump, &mut budget)
}

/// The pickle `<root><name>.pkl`, whose storages are in the folder of that name.
fn open_pickle<'a>(
    archive: &'a mut Archive,
    root: &[u8],
    name: &[u8],
) -> Result<(Pickle, Storages<'a>)> {
    let pickle = Stream::open(&archive.member(&[root, name, b".pkl"].concat())?, 0)?.pickle()?;
    // Older versions wrote no byte order.
    let order = [root, b"byteorder"].concat();
    let big_endian = archive.has(&order) && archive.member(&order)?.head(3)? == b"big";
    Ok((pickle, Storages::Zip { archive, folder: [root, name, b"/"].concat(), big_endian }))
}

/// The arrays among the members of an archive, and what each of the others is.
fn read_members(archive: &mut Archive, names: &[Vec<u8>], budget: &mut Budget) -> Result<Values> {
    let mut values = Vec::new();
    for member in names.iter().filter(|name| !name.ends_with(b"/")) {
        let name = String::from_utf8_lossy(member);
        let key = name.strip_suffix(".npy");
        let found = archive.member(member).and_then(|data| match data.head(HEAD_BYTES)? {
            head if head.starts_with(NPY_MAGIC) => read_npy(&data, budget),
            head if Format::is_known(&head) => Err(Error::new("unpack the archive to compare it")),
            _ if key.is_some() && !name.starts_with("__MACOSX/") => {
                Err(Error::new("it is not a .npy file"))
            }
            _ => Ok(vec![(String::new(), Content::Other("bytes".into()))]),
        });
        let found = found.unwrap_or_else(|error| vec![(String::new(), Err(error).into())]);
        for (path, content) in found {
            budget.spend(name.len())?;
            values.push((join(key.unwrap_or(&name), &path), content));
        }
    }
    Ok(values)
}

/// Reads what `torch.save` wrote before it used zip archives.
pub(super) fn read_container(container: Container, is_dump: bool) -> Result<Found> {
    let Container { pickle, storages, unread } = container;
    let more = Vec::from_iter((unread > 0).then(|| leftover(unread)));
    interpret(&pickle, storages, more, is_dump, &mut Budget::new())
}

/// Reads a file of one pickle, or of several as if they were a tuple.
pub(super) fn read_pickles(file: &Extent, is_dump: bool) -> Result<Found> {
    let pickle = Stream::open(file, 0)?.all_pickles()?;
    interpret(&pickle, Storages::None, Vec::new(), is_dump, &mut Budget::new())
}

/// Finds the tensors of a saved object, which may be SGLang's `{"value": ..., "meta": ...}`, and
/// adds `more`. `is_dump` says that the file's name marks it as one value.
fn interpret(
    pickle: &Pickle,
    storages: Storages<'_>,
    more: Values,
    is_dump: bool,
    budget: &mut Budget,
) -> Result<Found> {
    let pairs = pickle.pairs(pickle.root).unwrap_or_default();
    let meta = pickle.get(pickle.root, "meta").filter(|&meta| pickle.pairs(meta).is_some());
    // A state dict may well have a key `value` among others.
    let is_wrapper = is_dump || pairs.len() == 1 + usize::from(meta.is_some());
    let wrapped = pickle.get(pickle.root, "value").filter(|_| is_wrapper);
    let label = wrapped.and(meta).and_then(|meta| read_meta(pickle, meta));
    let value = wrapped.unwrap_or(pickle.root);

    let mut search = Search::new(pickle, storages, budget);
    let tensor = search.torch_tensor(value);
    search.visit(value)?;
    if wrapped.is_some() {
        search.visit_beside(pickle.root, "value")?;
    }
    let mut tensors = search.finish();
    tensors.extend(more);
    // Each gets a copy of the label.
    let label_bytes = label.as_ref().map_or(0, |label| label.spelled().len());
    budget.spend(label_bytes.saturating_mul(tensors.len()))?;
    let itself = tensor.unwrap_or_else(|| Content::Other(pickle.type_name(value).into()));
    Ok(Found::Object { label, itself, tensors })
}

fn read_meta(pickle: &Pickle, meta: Id) -> Option<Label> {
    let pairs = pickle.pairs(meta)?.iter().take(META_KEYS).filter_map(|&[key, value]| {
        let key = pickle.name(key).filter(|key| !NOT_TAGS.contains(key))?;
        Some((limits::excerpt(key), pickle.text(value)?))
    });
    Some(Label::from_pairs(pairs)).filter(|label| !label.name.is_empty())
}

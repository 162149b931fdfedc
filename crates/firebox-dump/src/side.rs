use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firebox_core::internal::late;
use firebox_core::{Context, HostTensor, Result, Tensors, bail, ensure, warning};
use rayon::prelude::*;

use crate::entry::{Content, Entry, Order, natural_order};
use crate::label::Label;
use crate::read;

/// The tensors of one run: the baseline or the target of a comparison.
///
/// ```
/// use firebox_core::HostTensor;
/// use firebox_dump::Side;
///
/// let side = Side::from_tensors("reference", [("logits", HostTensor::vector(vec![0.5f32, 2.0]))]);
/// assert_eq!(side.load("logits")?.shape(), [2]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Side {
    pub(crate) title: String,
    /// In the order of execution, as far as that is known.
    pub(crate) entries: Vec<Entry>,
    pub(crate) is_one_file: bool,
    /// The files and subfolders of its folder that were passed over.
    pub(crate) not_read: Vec<PathBuf>,
}

impl Side {
    /// Lists the tensors in a file, or in the files directly in a folder, without loading them.
    ///
    /// A file's content decides its format: a [`Dumper`](crate::Dumper)'s or SGLang's dump,
    /// `torch.save`, a pickle, safetensors, `.npy` or `.npz`. Other files are passed over, and a
    /// report names them. A folder with no tensors and one subfolder stands for that subfolder.
    ///
    /// # Errors
    ///
    /// Fails if `path` cannot be listed. A damaged file is no error here: the comparison reports it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let title = path.display().to_string();
        let doing = || format!("cannot read {title}");
        if !path.metadata().context(doing)?.is_dir() {
            let entries = read::entries(path, true).unwrap_or_default();
            return Ok(Self { is_one_file: true, ..Self::new(title, entries) });
        }
        let (mut entries, mut not_read) = read_folder(path).context(doing)?;
        let folders = not_read.iter().filter(|path| !is_hidden(path) && path.is_dir());
        if entries.is_empty()
            && let [only] = &*Vec::from_iter(folders.cloned())
        {
            not_read.retain(|path| path != only);
            let (inner, more) = read_folder(only).context(doing)?;
            entries = inner;
            not_read.extend(more);
        }
        Ok(Self { not_read, ..Self::new(title, entries) })
    }

    /// Tensors in memory, in the order in which they were computed. Names may repeat.
    ///
    /// Reports call this side `title`.
    pub fn from_tensors<N: Into<String>>(
        title: impl Into<String>,
        tensors: impl IntoIterator<Item = (N, HostTensor)>,
    ) -> Self {
        let tensors = tensors.into_iter().map(|(name, tensor)| (Label::named(name), tensor));
        Self::in_memory(title.into(), tensors)
    }

    /// Like [`from_tensors`](Self::from_tensors), with each tensor's step first.
    pub fn from_steps<N: Into<String>>(
        title: impl Into<String>,
        tensors: impl IntoIterator<Item = (u64, N, HostTensor)>,
    ) -> Self {
        let tensors = tensors
            .into_iter()
            .map(|(step, name, tensor)| (Label { step: Some(step), ..Label::named(name) }, tensor));
        Self::in_memory(title.into(), tensors)
    }

    fn in_memory(title: String, tensors: impl Iterator<Item = (Label, HostTensor)>) -> Self {
        let entries = tensors.zip(1..).map(|((label, tensor), index)| Entry {
            label: Label { dump_index: Some(index), ..label },
            file: None,
            is_keyed: true,
            order: Order::Execution,
            content: Content::Tensor(tensor.into()),
            holder: None,
        });
        Self::new(title, entries.collect())
    }

    fn new(title: String, mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|Entry { label, .. }| (label.step, label.dump_index, label.rank));
        Self { title, entries, is_one_file: false, not_read: Vec::new() }
    }

    /// The name of each value, in the order of execution as far as that is known.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.label.name)
    }

    /// Loads the first tensor called `name`.
    pub fn load(&self, name: &str) -> Result<HostTensor> {
        let Some(entry) = self.entries.iter().find(|entry| entry.label.name == name) else {
            bail!("{} has no `{name}`", self.title);
        };
        load(entry).context(|| format!("cannot load `{name}` from {}", self.title))
    }

    /// The side with each dump as one value, even if that is a tuple of tensors.
    pub(crate) fn with_whole_dumps(&self) -> Cow<'_, Self> {
        if self.entries.iter().all(|entry| entry.holder.is_none()) {
            return Cow::Borrowed(self);
        }
        let (title, not_read) = (self.title.clone(), self.not_read.clone());
        Cow::Owned(Self { title, entries: whole_dumps(&self.entries), not_read, ..*self })
    }

    pub(crate) fn order(&self) -> Order {
        self.entries.iter().map(|entry| entry.order).max().unwrap_or(Order::Name)
    }
}

fn whole_dumps(entries: &[Entry]) -> Vec<Entry> {
    let have_one_holder = |a: &Entry, b: &Entry| {
        a.holder.as_ref().zip(b.holder.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    };
    let whole = |parts: &[Entry]| parts[0].holder.as_deref().unwrap_or(&parts[0]).clone();
    entries.chunk_by(have_one_holder).map(whole).collect()
}

/// The entries of a folder's files, and whatever else is in it.
fn read_folder(folder: &Path) -> Result<(Vec<Entry>, Vec<PathBuf>)> {
    let mut children = Vec::new();
    for child in fs::read_dir(folder)? {
        let child = child?;
        children.push((child.file_name().to_string_lossy().into_owned(), child.path()));
    }
    // The marks by which a run knows its folder.
    children.retain(|(name, _)| !name.starts_with(".firebox-"));
    children.sort_by(|(a, _), (b, _)| natural_order(a, b));
    let found: Vec<_> = children.par_iter().map(|(_, path)| read_child(path)).collect();
    let not_read = children.into_iter().zip(&found).filter(|(_, found)| found.is_none());
    let not_read = not_read.map(|((_, path), _)| path).collect();
    Ok((found.into_iter().flatten().flatten().collect(), not_read))
}

fn read_child(path: &Path) -> Option<Vec<Entry>> {
    let promises_tensors = read::promises_tensors(path);
    match path.metadata() {
        Ok(metadata) if !metadata.is_file() => None,
        // Hidden drafts have other endings. But macOS hides metadata in `._<name>`, so such a file
        // does not count as damaged if it holds no tensors.
        Ok(_) if is_hidden(path) && promises_tensors => read::entries(path, false),
        _ if is_hidden(path) => None,
        _ => read::entries(path, promises_tensors),
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn load(entry: &Entry) -> Result<HostTensor> {
    match &entry.content {
        Content::Tensor(view) => view.load(),
        Content::Other(kind) => bail!("it holds a `{kind}`, not a tensor"),
        Content::Unreadable(why) => bail!("{why}"),
    }
}

/// Loads the one tensor of a dump, a `torch.save` of a tensor, or a `.npy` file.
///
/// # Errors
///
/// Fails if the file cannot be read or holds anything else. [`Side`] reads files of many tensors.
pub fn load_tensor(path: impl AsRef<Path>) -> Result<HostTensor> {
    let path = path.as_ref();
    let only = || {
        let entries = whole_dumps(&read::entries(path, true).unwrap_or_default());
        ensure!(entries.len() == 1, "it holds {} tensors, not one", entries.len());
        load(&entries[0])
    };
    only().context(|| format!("cannot load {}", path.display()))
}

/// Like [`load_tensor`], but a failure is only logged as a warning.
///
/// ```
/// assert!(firebox_dump::load_object("/nonexistent.pt").is_none());
/// ```
pub fn load_object(path: impl AsRef<Path>) -> Option<HostTensor> {
    load_tensor(path).inspect_err(|error| warning!("{error}")).ok()
}

/// The tensors of one file by name, which are read when they are fetched.
///
/// Two tensors can have one path, as in `{"a.b": x, "a": {"b": y}}`. Fetching that name fails, and
/// the file's other tensors stay usable.
pub fn late_tensors(path: &Path) -> Result<Tensors<HostTensor>> {
    let mut tensors = Tensors::new();
    for Entry { label, content, is_keyed, .. } in read::entries(path, true).unwrap_or_default() {
        match content {
            Content::Tensor(view) => {
                let (dtype, shape) = (view.dtype, view.shape.clone());
                let is_repeated = tensors.contains_key(&label.name);
                let load = move || {
                    ensure!(!is_repeated, "several tensors in the file have this name");
                    view.load()
                };
                tensors.insert(label.name, late::tensor(dtype, &shape, load));
            }
            Content::Other(_) => {}
            Content::Unreadable(why) if !is_keyed => bail!("{why}"),
            Content::Unreadable(why) => {
                warning!("cannot read {:?} in {}: {why}", label.name, path.display())
            }
        }
    }
    Ok(tensors)
}

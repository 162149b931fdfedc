use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::{Context, HostTensor, Result, bail, ensure, warning};
use rayon::prelude::*;

use crate::label::Label;
use crate::read::{self, Content, Entry, Order, natural_order};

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
}

impl Side {
    /// Lists the tensors in a file, or in the files directly in a folder, without loading them.
    ///
    /// A file's content decides its format: a [`Dumper`](crate::Dumper)'s or SGLang's dump,
    /// `torch.save`, safetensors, `.npy` or `.npz`. Hidden and unrelated files are passed over. A
    /// folder with no tensors and one subfolder stands for that subfolder.
    ///
    /// # Errors
    ///
    /// Fails if `path` cannot be listed. A damaged file is no error here: the comparison reports it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let title = path.display().to_string();
        let doing = || format!("cannot read {title}");
        let is_one_file = !path.metadata().context(doing)?.is_dir();
        let entries = if is_one_file {
            read::entries(path)
        } else {
            match read_folder(path).context(doing)? {
                (none, folders) if none.is_empty() && folders.len() == 1 => {
                    read_folder(&folders[0]).context(doing)?.0
                }
                (entries, _) => entries,
            }
        };
        Ok(Self::new(title, entries, is_one_file))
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
        });
        Self::new(title, entries.collect(), false)
    }

    fn new(title: String, mut entries: Vec<Entry>, is_one_file: bool) -> Self {
        entries.sort_by_key(|Entry { label, .. }| (label.step, label.dump_index, label.rank));
        Self { title, entries, is_one_file }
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

    pub(crate) fn order(&self) -> Order {
        self.entries.iter().map(|entry| entry.order).max().unwrap_or(Order::Name)
    }
}

/// The entries of a folder's files, and its subfolders.
fn read_folder(folder: &Path) -> Result<(Vec<Entry>, Vec<PathBuf>)> {
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for child in fs::read_dir(folder)? {
        let child = child?;
        let (name, path) = (child.file_name().to_string_lossy().into_owned(), child.path());
        match path.metadata() {
            _ if name.starts_with('.') => {}
            Ok(metadata) if metadata.is_dir() => folders.push(path),
            Ok(metadata) if !metadata.is_file() => {}
            _ => files.push((name, path)),
        }
    }
    files.sort_by(|(a, _), (b, _)| natural_order(a, b));
    Ok((files.par_iter().flat_map_iter(|(_, path)| read::entries(path)).collect(), folders))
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
        let entries = read::entries(path);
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

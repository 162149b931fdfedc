use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use firebox_core::internal::file::Draft;
use firebox_core::internal::late::{fetch_all, settle};
use firebox_core::internal::probe::is_replay;
use firebox_core::internal::run::unique_id;
use firebox_core::internal::safetensors::{self, TensorFile};
use firebox_core::{Context, HostTensor, Result, Tensors, Weights, ensure};

use crate::Saved;
use crate::format::export;
use crate::names::{BEST, BEST_AVERAGED, SCRATCH, WEIGHTS};

/// Reads weights by path, ready for [`Weights::load_weights`].
///
/// | `path` | Gives |
/// |---|---|
/// | `runs/digits` | the weights of the run's newest checkpoint, checked against their checksum |
/// | `runs/digits/checkpoint-000004-iteration-500` | those of that checkpoint, checked likewise |
/// | `runs/digits/best.safetensors`, or any such file | all its tensors |
///
/// ```
/// use firebox_checkpoint::{read_weights, write_weights};
///
/// # let temporary = tempfile::tempdir()?;
/// # let path = temporary.path().join("model.safetensors");
/// write_weights(&path, &[("bias".into(), vec![0.5f32].into())].into())?;
/// assert_eq!(read_weights(&path)?["bias"].to_f64s(), [0.5]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn read_weights(path: impl AsRef<Path>) -> Result<Tensors<HostTensor>> {
    fetch_all(open(path.as_ref())?.tensors)
}

/// Like [`read_weights`], for one model of a state that has several. It reads no other.
///
/// The weights of the field `generator` are stored as `generator.linear.bias` and so on. This
/// returns them as `linear.bias`, and fails if there are none.
pub fn read_weights_of(path: impl AsRef<Path>, model: &str) -> Result<Tensors<HostTensor>> {
    let path = path.as_ref();
    let TensorFile { metadata, tensors } = open(path)?;
    let found = export::model_of(&tensors, &metadata, model).context(|| path.display())?;
    ensure!(
        !found.is_empty(),
        "no weight in {} starts with `{model}.`; the first are {:?}",
        path.display(),
        tensors.keys().take(5).collect::<Vec<_>>()
    );
    fetch_all(found)
}

/// Loads what [`read_weights`] would give into `model`, a few tensors at a time, so that it takes
/// little more memory than the model has.
///
/// ```
/// use firebox_checkpoint::{read_weights_into, write_weights};
/// use firebox_core::{Host, Weights, testing::LineModel};
///
/// # let temporary = tempfile::tempdir()?;
/// # let path = temporary.path().join("model.safetensors");
/// write_weights(&path, &LineModel::new(Host::new(), 2.0, 1.0).weights()?)?;
/// let mut model = LineModel::new(Host::new(), 0.0, 0.0);
/// read_weights_into(&path, &mut model)?;
/// assert_eq!(model.module().forward(1.0), 3.0);
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// # Errors
///
/// Weights that do not fit the model are an error, and leave it unchanged. A read that fails midway
/// leaves it partly loaded.
pub fn read_weights_into(path: impl AsRef<Path>, model: &mut impl Weights) -> Result<()> {
    let tensors = open(path.as_ref())?.tensors;
    model.load_weights(&tensors)?;
    tensors.into_values().try_for_each(settle)
}

/// Writes a safetensors file. What was at `path` is replaced only once the new file is whole.
/// Under `firebox replay` nothing is written.
pub fn write_weights(path: impl AsRef<Path>, weights: &Tensors<HostTensor>) -> Result<()> {
    if is_replay() {
        return Ok(());
    }
    let path = path.as_ref();
    let draft = path.with_file_name(format!("{SCRATCH}{}", unique_id()));
    Draft::write(draft, |out| safetensors::write(out, weights, HashMap::new(), |_, _| {}))
        .and_then(|draft| draft.publish_durably(path))
        .context(|| format!("cannot save weights as {}", path.display()))
}

/// The best checkpoint's weights, or their averages, which are read when they are fetched. There are
/// none if no checkpoint in `folder` has a score.
pub fn best_weights(folder: &Path, averaged: bool) -> Result<Tensors<HostTensor>> {
    let names = [BEST_AVERAGED, BEST].into_iter().skip(usize::from(!averaged));
    let path = names.map(|name| folder.join(name)).find(|path| path.exists());
    path.map_or(Ok(Tensors::new()), |path| Ok(open(&path)?.tensors))
}

fn open(path: &Path) -> Result<TensorFile> {
    if path.is_dir() {
        return Saved::latest(path)?.tensor_file(WEIGHTS);
    }
    let file = File::open(path).context(|| format!("cannot read {}", path.display()))?;
    TensorFile::open(file).context(|| format!("cannot read {} as safetensors", path.display()))
}

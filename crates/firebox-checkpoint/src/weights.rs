use std::fs;
use std::path::Path;

use firebox_core::internal::safetensors;
use firebox_core::{Context, HostTensor, Result, Tensors, ensure};

use crate::disk::{Disk, parent_of};
use crate::{Saved, names, tensor_file};

/// Reads weights by path, ready for [`Weights::load_weights`](firebox_core::Weights::load_weights).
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
    let path = path.as_ref();
    if path.is_dir() {
        return Saved::latest(path)?.weights();
    }
    let file = fs::read(path).context(|| format!("cannot read {}", path.display()))?;
    safetensors::parse(file).context(|| format!("cannot read {} as safetensors", path.display()))
}

/// Like [`read_weights`], for one model of a state that has several.
///
/// The weights of the field `generator` are stored as `generator.linear.bias` and so on. This
/// returns them as `linear.bias`, and fails if there are none.
pub fn read_weights_of(path: impl AsRef<Path>, model: &str) -> Result<Tensors<HostTensor>> {
    let (path, prefix) = (path.as_ref(), format!("{model}."));
    let all = read_weights(path)?;
    let of_model = |(name, tensor): (&String, &HostTensor)| {
        Some((name.strip_prefix(&prefix)?.into(), tensor.clone()))
    };
    let found: Tensors<_> = all.iter().filter_map(of_model).collect();
    ensure!(
        !found.is_empty(),
        "no weight in {} starts with `{prefix}`; the first are {:?}",
        path.display(),
        all.keys().take(5).collect::<Vec<_>>()
    );
    Ok(found)
}

/// Writes a safetensors file. What was at `path` is replaced only once the new file is whole.
pub fn write_weights(path: impl AsRef<Path>, weights: &Tensors<HostTensor>) -> Result<()> {
    let (path, disk) = (path.as_ref(), Disk::default());
    let draft = names::prefixed(&format!("{}{}-", names::SCRATCH, std::process::id()), path);
    disk.remove(&draft)
        .and_then(|()| disk.write(&draft, |out| tensor_file::write(weights, out)))
        .and_then(|()| disk.rename(&draft, path))
        .inspect_err(|_| drop(disk.remove(&draft)))
        .and_then(|()| disk.sync_folder(parent_of(path)))
        .context(|| format!("cannot save weights as {}", path.display()))
}

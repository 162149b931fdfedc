use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use firebox_core::internal::file::parent_of;
use firebox_core::internal::pattern::Pattern;
use firebox_core::{Context, HostTensor, Result, Tensors, ensure};
use serde::de::DeserializeOwned;

use crate::config::Config;
use crate::files;
use crate::names::Names;

/// A Hugging Face folder or a PyTorch state dict, and how its names belong to a model's paths.
///
/// ```no_run
/// # fn fine_tune(mut model: firebox_core::testing::LineModel) -> firebox_core::Result<()> {
/// use firebox_pretrained::Pretrained;
///
/// let names = [("layers.*.up", "bert.encoder.layer.*.intermediate.dense"), ("head", "classifier")];
/// let source = Pretrained::open("models/bert")?.names(&names).fresh("head");
/// source.load_into(&mut model)?;
/// // Train it, and then:
/// source.export(&model).labels(["ham", "spam"]).write("runs/spam/model")
/// # }
/// ```
#[derive(Clone)]
pub struct Pretrained {
    pub(crate) path: PathBuf,
    /// Where its config and tokenizer are.
    pub(crate) folder: PathBuf,
    pub(crate) config: Option<Config>,
    pub(crate) tensors: Tensors<HostTensor>,
    pub(crate) names: Names,
    pub(crate) fresh: Vec<Pattern>,
    pub(crate) optional: Vec<Pattern>,
    /// By this or a clone. An export without a load gets one warning.
    pub(crate) was_loaded: Arc<AtomicBool>,
}

impl Pretrained {
    /// Opens a folder with `model.safetensors` or `pytorch_model.bin`, in shards or not, or one file
    /// of safetensors or of `torch.save`. It reads no tensor yet, and runs no code of a pickle.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let open = |path: &Path| -> Result<Self> {
            let tensors = files::tensors_at(path)?;
            ensure!(!tensors.is_empty(), "it holds no tensor");
            let folder = if path.is_dir() { path } else { parent_of(path) };
            let config = Some(folder.join(files::CONFIG)).filter(|config| config.exists());
            let config: Option<Config> = config.map(|path| files::read_json(&path)).transpose()?;
            let model_type = config.as_ref().and_then(|config| config.get("model_type")?.as_str());
            let names =
                Names { model_type: model_type.unwrap_or_default().into(), ..Names::default() };
            let (path, folder) = (path.into(), folder.into());
            let (fresh, optional, was_loaded) = Default::default();
            Ok(Self { path, folder, config, tensors, names, fresh, optional, was_loaded })
        };
        let path = path.as_ref();
        open(path).context(|| format!("cannot open the pretrained model {}", path.display()))
    }

    /// Reads its `config.json` as a type of yours, which need not have all its fields.
    pub fn config<C: DeserializeOwned>(&self) -> Result<C> {
        files::read_json(&self.folder.join(files::CONFIG))
    }

    /// Pairs the beginning of a path in the model with that of a name in PyTorch.
    ///
    /// A `*` stands for one name, such as a layer's number. The first pair that fits a path holds, and
    /// a path that none fits keeps its name. Leave the variants of enums out of the paths. The file's
    /// names may also lack the first name, such as `bert`, or have more before it, such as `module`.
    #[must_use]
    pub fn names(mut self, pairs: &[(&str, &str)]) -> Self {
        self.names.rules.extend(pairs.iter().map(|&(ours, theirs)| (ours.into(), theirs.into())));
        self
    }

    /// The tensors at or below the model's paths that match `pattern` keep their values, whatever the
    /// file has. A `*` stands for any text, and `|` parts alternatives.
    #[must_use]
    pub fn fresh(mut self, pattern: &str) -> Self {
        self.fresh.push(Pattern::new(pattern));
        self
    }

    /// Like [`fresh`](Self::fresh), but they are loaded if the file has them.
    #[must_use]
    pub fn optional(mut self, pattern: &str) -> Self {
        self.optional.push(Pattern::new(pattern));
        self
    }

    /// The file keeps these linear layers' weights as `[inputs, outputs]`, unlike PyTorch's `Linear`.
    /// Those of GPT-2 are known without this.
    #[must_use]
    pub fn untransposed(mut self, pattern: &str) -> Self {
        self.names.untransposed.push(Pattern::new(pattern));
        self
    }
}

impl fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pretrained").field("path", &self.path).finish_non_exhaustive()
    }
}

//! A trained model as a Hugging Face folder.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::{fmt, fs};

use firebox_core::internal::late;
use firebox_core::internal::part::FACTORS;
use firebox_core::internal::probe::is_replay;
use firebox_core::{Context, HostTensor, Result, Tensors, Weights, bail, ensure, warning};
use firebox_dist::World;

use crate::config::{self, Config};
use crate::load::Place;
use crate::tensor::{merged, transposed};
use crate::{Pretrained, files};

impl Pretrained {
    /// Prepares to write `model` under PyTorch's names, with this folder's config and tokenizer.
    pub fn export<'a, W: Weights>(&'a self, model: &'a W) -> Export<'a, W> {
        Export { source: self, model, architecture: None, labels: None }
    }
}

/// A model on its way to a folder that transformers or PEFT opens. [`Pretrained::export`] makes one.
///
/// Of several ranks, only the first writes.
pub struct Export<'a, W> {
    pub(crate) source: &'a Pretrained,
    model: &'a W,
    pub(crate) architecture: Option<String>,
    labels: Option<Vec<String>>,
}

/// What is to be written.
pub(crate) struct Contents {
    pub(crate) places: BTreeMap<String, Place>,
    /// By path, with the factors of adapters.
    pub(crate) weights: Tensors<HostTensor>,
}

impl<W: Weights> Export<'_, W> {
    /// Names the model's class in transformers, such as `BertForSequenceClassification`.
    #[must_use]
    pub fn architecture(self, class: &str) -> Self {
        Self { architecture: Some(class.into()), ..self }
    }

    /// Names the classes of a classifier, in the order of its outputs.
    #[must_use]
    pub fn labels(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { labels: Some(names.into_iter().map(|name| name.as_ref().into()).collect()), ..self }
    }

    /// Writes the weights, the config and the tokenizer into `folder`, for `from_pretrained`. LoRA's
    /// adapters are merged into their weights, and a tied weight is written once.
    ///
    /// # Errors
    ///
    /// If two tensors would get one name, the labels do not fit a resized head, or `folder` is that of
    /// the pretrained model.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        self.write_with(folder, |Contents { places, weights }| {
            let mut tensors = Tensors::new();
            for (path, place) in
                places.iter().filter(|(path, place)| place.part.first_place == **path)
            {
                let mut tensor = weights[path].clone();
                if let Some((scale, factors)) = place.part.adapter_scale.zip(factors(weights, path))
                {
                    tensor = merged(tensor, factors, scale)?;
                }
                let name = &place.theirs.name;
                let is_new = tensors.insert(name.clone(), in_their_layout(tensor, place)).is_none();
                ensure!(is_new, "`{path}` would be called `{name}`, as another tensor is");
            }
            files::write_tensors(&folder.join(files::WEIGHTS), &tensors)
        })
    }

    /// Lets `write_weights` fill `folder`, and adds the tokenizer and the config.
    pub(crate) fn write_with(
        &self,
        folder: &Path,
        write_weights: impl FnOnce(&Contents) -> Result<()>,
    ) -> Result<()> {
        if World::current()?.rank() > 0 || is_replay() {
            return Ok(());
        }
        if !self.source.was_loaded.swap(true, Ordering::Relaxed) {
            warning!(
                "this program never loaded {}; if the model was to start from it, add `load_into`",
                self.source.path.display()
            );
        }
        let write = || {
            let places = self.source.places(self.model)?;
            let weights = late::read(self.model.backend(), self.model.weights()?)?;
            if let Some(path) = places.keys().find(|path| !weights.contains_key(*path)) {
                bail!("`{path}` is quantized");
            }
            fs::create_dir_all(folder)?;
            let is_source = self.source.folder.canonicalize().ok() == Some(folder.canonicalize()?);
            ensure!(!is_source, "that would replace the pretrained model");
            let contents = Contents { places, weights };
            let config = self.config(&contents)?;
            write_weights(&contents)?;
            files::copy_preprocessing(&self.source.folder, folder)?;
            config.map_or(Ok(()), |config| files::write_json(&folder.join(files::CONFIG), &config))
        };
        write().context(|| format!("cannot export the model to {}", folder.display()))
    }

    fn config(&self, contents: &Contents) -> Result<Option<Config>> {
        let has_news = self.architecture.is_some() || self.labels.is_some();
        let Some(mut config) = self.source.config.clone().or_else(|| has_news.then(Config::new))
        else {
            return Ok(None);
        };
        if let Some(class) = &self.architecture {
            config.insert("architectures".into(), vec![class.clone()].into());
        }
        let outputs = config::classes(&config).and_then(|old| self.new_outputs(contents, old));
        let labels = self.labels.as_deref();
        if let Some(count) = labels.map(<[_]>::len).or(outputs) {
            let outputs = outputs.unwrap_or(count);
            ensure!(outputs == count, "it has {count} labels for a head with {outputs} outputs");
            config::set_classes(&mut config, count, labels);
        }
        config::set_dtype(&mut config, &contents.weights);
        Ok(Some(config))
    }

    /// The outputs of a fresh head, if it replaces one that had another number, `old`.
    fn new_outputs(&self, Contents { places, weights }: &Contents, old: usize) -> Option<usize> {
        places.iter().find_map(|(path, place)| {
            let before = *self.source.tensors.get(place.replaced.as_ref()?)?.shape().first()?;
            let now = *in_their_layout(weights[path].clone(), place).shape().first()?;
            (before == old && now != old).then_some(now)
        })
    }
}

pub(crate) fn factors(weights: &Tensors<HostTensor>, path: &str) -> Option<[HostTensor; 2]> {
    let [a, b] = FACTORS.map(|factor| weights.get(&format!("{path}{factor}")).cloned());
    Some([a?, b?])
}

pub(crate) fn in_their_layout(tensor: HostTensor, place: &Place) -> HostTensor {
    if place.theirs.is_transposed { transposed(tensor) } else { tensor }
}

impl<W> fmt::Debug for Export<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").field("source", self.source).finish_non_exhaustive()
    }
}

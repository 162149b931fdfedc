//! Which tensors of the user's state are weights, and their keys in the weights file.
//!
//! A tensor that has a role is exported by it. One without is exported if it lies where a model's
//! weights usually do, as in format 1. Whatever format 1 exported has the key that it had there.

use std::collections::{BTreeMap, HashMap};

use firebox_core::internal::late;
use firebox_core::internal::safetensors::RESERVED_NAME;
use firebox_core::{Context, Error, HostTensor, Record, Result, Role, Tensors, bail};

/// The child of a learner's record that holds its model.
const MODEL: &str = "model";
/// The entry of a weights file's metadata that lists each model's keys.
const MODELS: &str = "firebox.models";

/// A record's place below the user's state.
type Place<'a> = Vec<&'a str>;

/// By the name of each model, the key of each of its paths.
type Models = BTreeMap<String, BTreeMap<String, String>>;

/// The exported tensors of a state.
#[derive(Default)]
pub(super) struct Export<'a> {
    pub(super) weights: Tensors<HostTensor>,
    /// The weights with their moving averages in their places, if any model has one.
    pub(super) averaged: Option<Tensors<HostTensor>>,
    /// By record and name, the keys of the tensors that these two hold as they are.
    keys: BTreeMap<Place<'a>, BTreeMap<&'a str, String>>,
    models: Vec<Place<'a>>,
}

/// A record of the user's state.
struct Part<'a> {
    place: Place<'a>,
    record: &'a Record,
    /// Whether format 1 took its tensors for weights.
    looks_like_model: bool,
}

impl<'a> Export<'a> {
    pub(super) fn of(user: &'a Record) -> Self {
        let (mut export, mut parts) = (Self::default(), Vec::new());
        collect(user, Vec::new(), false, &mut parts);
        // Joined names can collide, and those of format 1 come first.
        parts.sort_by_key(|part| !part.looks_like_model);
        parts.iter().for_each(|part| export.add_weights(part));
        for average in parts.iter().filter(|part| part.record.role() == Some(Role::Average)) {
            export.add_average(average);
        }
        export
    }

    /// The key of a tensor in the weights, or for an average, in the averaged weights.
    pub(super) fn key(&self, place: &[&'a str], name: &str) -> Option<&String> {
        self.keys.get(place)?.get(name)
    }

    fn add_weights(&mut self, Part { place, record, looks_like_model }: &Part<'a>) {
        for (name, tensor) in record.tensors() {
            let role = record.role_of(name);
            let is_weight = matches!(role, Some(Role::Weight | Role::FrozenWeight | Role::Buffer));
            let mut key = usual_key(place, name);
            let is_taken = |key: &String| key == RESERVED_NAME || self.weights.contains_key(key);
            if !(is_weight || role.is_none() && *looks_like_model && !is_taken(&key)) {
                continue;
            }
            while is_taken(&key) {
                key.push('\'');
            }
            self.weights.insert(key.clone(), tensor.clone());
            self.keys.entry(place.clone()).or_default().insert(name, key);
        }
        if record.role() == Some(Role::Weight) {
            self.models.push(place.clone());
        }
    }

    fn add_average(&mut self, Part { place, record, .. }: &Part<'a>) {
        let parent = |place: &Place<'a>| place.split_last().map(|(_, parent)| parent.to_vec());
        let is_its_model = |model: &&Place<'a>| {
            parent(model) == parent(place)
                && record.tensors().keys().all(|name| self.key(model, name).is_some())
        };
        let Some(model) = self.models.iter().find(is_its_model).cloned() else { return };
        let mut averaged = self.averaged.take().unwrap_or_else(|| self.weights.clone());
        for (name, average) in record.tensors() {
            let Some(key) = self.key(&model, name).cloned() else { continue };
            let dtype = self.weights[&key].dtype();
            if average.dtype() == dtype {
                averaged.insert(key.clone(), average.clone());
                self.keys.entry(place.clone()).or_default().insert(name, key);
            } else {
                let wide = average.clone();
                let round = move || {
                    HostTensor::from_f64s(dtype, wide.shape(), &late::fetch(&wide)?.to_f64s())
                };
                averaged.insert(key, late::tensor(dtype, average.shape(), round));
            }
        }
        self.averaged = Some(averaged);
    }

    /// The metadata of the exported files. It lists the models only if their keys do not tell them
    /// apart, as when the state is `{ model, teacher }` and the first has no prefix.
    pub(super) fn metadata(&self) -> Result<HashMap<String, String>> {
        let (mut models, mut are_plain) = (Models::new(), true);
        for place in &self.models {
            let keys = self.keys.get(place).into_iter().flatten();
            let keys = BTreeMap::from_iter(keys.map(|(&name, key)| (name.to_owned(), key.clone())));
            let prefix = usual_key(place, "");
            let with_prefix = self.weights.keys().filter(|key| key.starts_with(&prefix));
            are_plain &= with_prefix.cloned().eq(keys.keys().map(|name| usual_key(place, name)));
            models.insert(place.join("."), keys);
        }
        if are_plain {
            return Ok(HashMap::new());
        }
        Ok([(MODELS.into(), serde_json::to_string(&models).map_err(Error::new)?)].into())
    }
}

/// The weights of one model of an exported file, by their paths in that model.
pub(crate) fn model_of(
    weights: &Tensors<HostTensor>,
    metadata: &HashMap<String, String>,
    model: &str,
) -> Result<Tensors<HostTensor>> {
    let listed = metadata.get(MODELS).map(|json| serde_json::from_str::<Models>(json));
    let models =
        listed.transpose().context(|| "its list of models is damaged")?.unwrap_or_default();
    let prefix = format!("{model}.");
    if let Some(keys) = models.get(model).or_else(|| models.get(&format!("{prefix}{MODEL}"))) {
        let weight = |(path, key): (&String, &String)| match weights.get(key) {
            Some(tensor) => Ok((path.clone(), tensor.clone())),
            None => bail!("it lists `{key}`, but does not hold it"),
        };
        return keys.iter().map(weight).collect();
    }
    let of_model = |(key, tensor): (&String, &HostTensor)| {
        Some((key.strip_prefix(&prefix)?.into(), tensor.clone()))
    };
    Ok(weights.iter().filter_map(of_model).collect())
}

/// The fields that lead to a model, and the path in it. A learner adds no field of its own.
fn usual_key(place: &[&str], name: &str) -> String {
    [place.strip_suffix(&[MODEL]).unwrap_or(place), &[name]].concat().join(".")
}

/// `is_beside_model` holds below a model or a learner, where gradients and optimizer state lie.
fn collect<'a>(
    record: &'a Record,
    place: Place<'a>,
    is_beside_model: bool,
    parts: &mut Vec<Part<'a>>,
) {
    let has_tensors = |record: &Record| !record.tensors().is_empty();
    let is_learner = record.children().get(MODEL).is_some_and(has_tensors);
    let looks_like_model = place.last() == Some(&MODEL) || !is_beside_model && !is_learner;
    parts.push(Part { place: place.clone(), record, looks_like_model });
    for (name, child) in record.children() {
        let is_beside_model = is_beside_model || is_learner || has_tensors(record);
        collect(child, [&place[..], &[name]].concat(), is_beside_model, parts);
    }
}

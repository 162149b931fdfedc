//! LoRA: which weights get adapters, and the frozen base that checkpoints leave out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use burn::module::{Lora, Module, ParamGroup};
use firebox_core::internal::freezing::Switches;
use firebox_core::internal::part::is_factor;
use firebox_core::internal::pattern::Pattern;
use firebox_core::{Backend, Record, Result, Tensor, Tensors, Weights, bail, ensure};
use sha2::{Digest, Sha256};

use crate::{Burn, BurnModule, BurnTensor, walk};

const KEY: &str = "base";

/// Adds the adapters, and returns what they leave frozen.
pub(crate) fn adapt<M: Module>(
    module: &mut BurnModule<M>,
    lora: Lora,
    adapted: &str,
    trained: &str,
) -> Result<FrozenBase> {
    let (weights, slots, mut parts) =
        (module.weights()?, walk::slots(module.module()), module.parts()?);
    parts.retain(|path, part| !part.is_buffer && slots.contains_key(path));
    ensure!(!parts.keys().any(|path| is_factor(path)), "the module has adapters already");
    let (adapted, trained) =
        (Pattern::new(adapted), (!trained.is_empty()).then(|| Pattern::new(trained)));
    trained.iter().try_for_each(|pattern| pattern.check(parts.keys(), "parameter"))?;
    let is_trained = |path: &str| trained.as_ref().is_some_and(|pattern| pattern.matches(path));

    let matrices =
        parts.keys().filter(|path| weights[*path].shape().len() == 2 && !is_trained(path));
    adapted.check(matrices.clone(), "frozen matrix")?;
    let mut ids = Vec::new();
    for path in matrices.filter(|path| adapted.matches(path)) {
        let id = slots[path].id;
        let is_tied = slots.values().filter(|slot| slot.id == id).count() > 1;
        ensure!(!is_tied, "`{path}` is tied, and an adapter at each place would untie it");
        ids.push(id);
    }

    let (trained, frozen): (Vec<_>, Vec<_>) = parts.into_keys().partition(|path| is_trained(path));
    let thawed = Switches::from_iter(trained.into_iter().map(|path| (path, true)));
    let lora = lora.set_param_group(ParamGroup::from_ids(ids));
    module.map(|module| walk::switch(module.apply_lora(lora), thawed));
    Ok(FrozenBase { paths: frozen.into_iter().collect(), hashes: Mutex::default() })
}

/// The frozen weights, which the program loads at each start. A checkpoint has only their hashes.
#[derive(Debug, Default)]
pub(crate) struct FrozenBase {
    /// A weight is removed from these when it is first updated, and is saved from then on.
    pub(crate) paths: BTreeSet<String>,
    /// A cache, since hashing a model takes a while.
    hashes: Mutex<BTreeMap<String, String>>,
}

impl FrozenBase {
    pub(crate) fn forget_hashes(&mut self, is_replaced: impl Fn(&str) -> bool) {
        let hashes = self.hashes.get_mut().unwrap_or_else(PoisonError::into_inner);
        hashes.retain(|path, _| !is_replaced(path));
    }

    /// Takes the base out of `weights`, and returns its hashes.
    pub(crate) fn take_from(
        &self,
        weights: &mut Tensors<BurnTensor>,
        backend: &Burn,
    ) -> Result<SavedBase> {
        let taken = self.paths.iter().filter_map(|path| weights.remove_entry(path));
        let hash =
            |(path, weight): (String, _)| Ok((path.clone(), self.hash(&path, &weight, backend)?));
        taken.map(hash).collect::<Result<_>>().map(SavedBase)
    }

    /// Takes the `saved` base out of `weights`, and fails if a hash differs.
    pub(crate) fn check(
        &self,
        saved: &SavedBase,
        weights: &mut Tensors<BurnTensor>,
        backend: &Burn,
    ) -> Result<()> {
        for (path, hash) in &saved.0 {
            let Some(weight) = weights.remove(path) else { bail!("the model has no `{path}`") };
            ensure!(
                self.hash(path, &weight, backend)? == *hash,
                "its adapters were trained on another frozen base: `{path}` differs. Load the same \
                 pretrained weights as then"
            );
        }
        Ok(())
    }

    /// Checkpoints store this hash, so its formula must not change.
    fn hash(&self, path: &str, weight: &BurnTensor, backend: &Burn) -> Result<String> {
        let mut hashes = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = hashes.get(path) {
            return Ok(known.clone());
        }
        let digest = Sha256::digest(backend.read(weight)?.bytes());
        let hash = String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")));
        hashes.insert(path.into(), hash.clone());
        Ok(hash)
    }
}

/// By path, the hash of each weight that a record leaves out.
pub(crate) struct SavedBase(BTreeMap<String, String>);

impl SavedBase {
    pub(crate) fn of(record: &Record) -> Result<Self> {
        let is_there = record.cbor_values().contains_key(KEY);
        Ok(Self(if is_there { record.get(KEY)? } else { BTreeMap::new() }))
    }

    pub(crate) fn add_to(&self, record: Record) -> Result<Record> {
        if self.0.is_empty() { Ok(record) } else { record.with(KEY, &self.0) }
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }
}

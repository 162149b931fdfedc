//! A module's weights to and from a checkpoint, for the adapters.

use std::collections::BTreeSet;

use super::chunks::chunks;
use super::late;
use super::ties::Ties;
use crate::{Backend, HostTensor, Record, Result, Role, Tensors, Weights, operands};

/// `weights` with their roles. Whatever is not among the `parameters` is a buffer.
pub fn record<B: Backend>(
    backend: &B,
    weights: Tensors<B::Tensor>,
    parameters: &BTreeSet<String>,
    is_frozen: impl Fn(&str) -> bool,
) -> Result<Record> {
    let mut record = Record::new().with_role(Role::Weight);
    for (path, tensor) in late::read(backend, weights)? {
        let role = match parameters.contains(&path) {
            false => Role::Buffer,
            true if is_frozen(&path) => Role::FrozenWeight,
            true => Role::Weight,
        };
        record = record.with_tensor(&path, tensor).with_role_of(&path, role);
    }
    Ok(record)
}

/// Like the default of [`Weights::load_weights`], for a model whose `replace_weights` copies a value
/// to all places of its parameter. The value of the first place holds. `weights` may lack the paths
/// that `is_optional` accepts.
pub fn load(
    model: &mut impl Weights,
    weights: &Tensors<HostTensor>,
    ties: &Ties,
    is_optional: impl Fn(&str) -> bool,
) -> Result<()> {
    let mut expected = model.weights()?;
    expected.retain(|path, _| weights.contains_key(path) || !is_optional(path));
    operands::same_model(&expected, weights)?;
    drop(expected);
    ties.warn_of_differences(weights, late::fetch)?;
    let mut firsts = weights.clone();
    firsts.retain(|path, _| !ties.is_later(path));
    chunks(firsts)
        .try_for_each(|chunk| model.replace_weights(model.backend().upload_named(&chunk)?))
}

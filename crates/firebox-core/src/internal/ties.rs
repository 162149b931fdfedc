//! Parameters that a module holds in several places, for the adapters.
//!
//! A clone of a parameter has the same id, but each place takes its own gradient, and an optimizer
//! updates only one. So an adapter adds the gradients up at the first place, steps there, and copies
//! the result to the others. A frozen clone is not tied, and keeps its value.

use std::collections::{BTreeMap, HashMap};

use crate::{Backend, Context, HostTensor, Result, Tensor, Tensors, operands, warning};

/// For each later place of a trainable parameter, its first place.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ties(BTreeMap<String, String>);

impl Ties {
    /// From the path and the id of each trainable parameter, in the module's order.
    pub fn of(parameters: impl IntoIterator<Item = (String, u64)>) -> Self {
        let (mut firsts, mut ties) = (HashMap::new(), BTreeMap::new());
        for (path, id) in parameters {
            let first = firsts.entry(id).or_insert_with(|| path.clone());
            if *first != path {
                ties.insert(path, first.clone());
            }
        }
        Self(ties)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `path` is a later place of some parameter.
    pub fn is_later(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// Fails unless all places of a parameter have one type and shape.
    pub fn check(&self, weights: &Tensors<impl Tensor>) -> Result<()> {
        for (later, first) in &self.0 {
            if let Some((expected, found)) = weights.get(first).zip(weights.get(later)) {
                operands::same_layout(expected, found).context(|| {
                    format!(
                        "`{later}` is a changed clone of `{first}`: to tie them, keep one `Param` \
                         and change its value in `forward`"
                    )
                })?;
            }
        }
        Ok(())
    }

    /// Adds the gradients of the later places to that of the first.
    pub fn gather<B: Backend>(
        &self,
        backend: &B,
        gradients: &mut Tensors<B::Tensor>,
    ) -> Result<()> {
        for (later, first) in &self.0 {
            let Some(gradient) = gradients.remove(later) else { continue };
            let sum = match gradients.get(first) {
                Some(other) => backend.axpby(1.0, other, 1.0, &gradient),
                None => Ok(gradient),
            };
            gradients.insert(first.clone(), sum.context(|| format!("`{later}`"))?);
        }
        Ok(())
    }

    /// The values that the later places must take, given all `weights` of the module.
    pub fn copies<T: Clone>(&self, weights: &Tensors<T>) -> Tensors<T> {
        let copy =
            |(later, first): (&String, _)| Some((later.clone(), weights.get(first)?.clone()));
        self.0.iter().filter_map(copy).collect()
    }

    /// Extends new values for some places of a parameter to all. The first place wins.
    pub fn spread<T: Clone>(&self, weights: &mut Tensors<T>) {
        for (later, first) in &self.0 {
            if let Some(value) = weights.get(later).cloned() {
                weights.entry(first.clone()).or_insert(value);
            }
        }
        weights.append(&mut self.copies(weights));
    }

    /// Warns of each later place whose value, as `read` gives it, is not the first's.
    pub fn warn_of_differences<T>(
        &self,
        weights: &Tensors<T>,
        read: impl Fn(&T) -> Result<HostTensor>,
    ) -> Result<()> {
        for (later, first) in &self.0 {
            if let Some((one, other)) = weights.get(first).zip(weights.get(later))
                && read(one)? != read(other)?
            {
                warning!("`{later}` is tied to `{first}`, and takes its value in place of another");
            }
        }
        Ok(())
    }
}

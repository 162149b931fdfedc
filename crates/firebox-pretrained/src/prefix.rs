//! A file's names often differ from a model's in their beginning alone. transformers adds `bert.` to
//! a model that has a head, and PyTorch's data parallelism adds `module.`.

use std::collections::BTreeSet;

use firebox_core::{HostTensor, Tensors};

/// How many of the wanted names are tried for a prefix.
const SAMPLES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Prefix {
    /// Both end in a dot, unless they are empty.
    removed: String,
    added: String,
}

impl Prefix {
    /// The change by which `file` has more of the `wanted` names than by any other, or by none.
    pub(crate) fn find(wanted: &[&str], file: &Tensors<HostTensor>) -> Self {
        let mut candidates = BTreeSet::from([Self::default()]);
        for name in wanted.iter().step_by(wanted.len().div_ceil(SAMPLES).max(1)) {
            for (removed, rest) in
                [0, name.find('.').map_or(0, |dot| dot + 1)].map(|at| name.split_at(at))
            {
                let added = file.keys().filter_map(|known| known.strip_suffix(rest));
                let added = added.filter(|added| added.is_empty() || added.ends_with('.'));
                // A first name that is replaced by another is a mistake, as `teacher` for `student`.
                let added = added.filter(|added| added.is_empty() || removed.is_empty());
                candidates.extend(
                    added.map(|added| Self { removed: removed.into(), added: added.into() }),
                );
            }
        }
        let found = |prefix: &Self| {
            wanted
                .iter()
                .filter(|name| prefix.apply(name).is_some_and(|name| file.contains_key(&name)))
                .count()
        };
        let mut counted =
            Vec::from_iter(candidates.into_iter().map(|prefix| (found(&prefix), prefix)));
        counted.sort();
        match &counted[..] {
            [.., (second, _), (most, best)] if most > second => best.clone(),
            _ => Self::default(),
        }
    }

    pub(crate) fn apply(&self, name: &str) -> Option<String> {
        Some(format!("{}{}", self.added, name.strip_prefix(&self.removed)?))
    }
}

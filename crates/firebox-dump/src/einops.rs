//! The `rearrange` patterns of einops, such as `b (heads d) -> heads b d`.

use std::collections::BTreeMap;

use firebox_core::{Context, HostTensor, Result, bail, ensure};

use crate::view::View;

const ELLIPSIS: &str = "...";

/// The dimensions in one side of an einops pattern: names and parenthesised groups.
///
/// ```
/// assert_eq!(firebox_dump::split_einops_pattern("a (b c) d"), ["a", "(b c)", "d"]);
/// ```
pub fn split_einops_pattern(pattern: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = pattern.trim_start();
    while !rest.is_empty() {
        let closing = rest.strip_prefix('(').and_then(|inside| inside.find(['(', ')']));
        let len = match closing {
            Some(at) if rest[at + 1..].starts_with(')') => at + 2,
            _ => rest.find(char::is_whitespace).unwrap_or(rest.len()),
        };
        tokens.push(&rest[..len]);
        rest = rest[len..].trim_start();
    }
    tokens
}

/// The position of the dimension `name` in one side of an einops pattern.
///
/// ```
/// assert_eq!(firebox_dump::einops_dim_index("a b c", "b")?, 1);
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// # Errors
///
/// Fails if there is none, which includes a name inside a group.
pub fn einops_dim_index(pattern: &str, name: &str) -> Result<usize> {
    match split_einops_pattern(pattern).iter().position(|token| *token == name) {
        Some(index) => Ok(index),
        None => bail!("`{pattern}` has no dimension `{name}`"),
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Term {
    /// `...`: any number of dimensions.
    Rest,
    /// The axes that make up one dimension. None make a dimension of size one.
    Group(Vec<String>),
}

impl Term {
    fn axes(&self) -> Vec<&str> {
        match self {
            Self::Rest => vec![ELLIPSIS],
            Self::Group(axes) => axes.iter().map(String::as_str).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rearrangement {
    pattern: String,
    from: Vec<Term>,
    to: Vec<Term>,
    sizes: BTreeMap<String, usize>,
}

impl Rearrangement {
    /// `sizes` gives axes whose size the shape alone does not tell.
    pub(crate) fn parse(pattern: &str, sizes: BTreeMap<String, usize>) -> Result<Self> {
        let Some((from, to)) = pattern.split_once("->") else { bail!("`{pattern}` has no `->`") };
        let (from, to) = (parse_side(from)?, parse_side(to)?);
        let [mut before, mut after] =
            [&from, &to].map(|side| side.iter().flat_map(Term::axes).collect::<Vec<_>>());
        before.sort();
        after.sort();
        ensure!(before == after, "the two sides of `{pattern}` must name the same axes");
        if let Some([axis, _]) = before.array_windows().find(|[a, b]| a == b) {
            bail!("`{pattern}` names `{axis}` twice");
        }
        for (axis, &size) in &sizes {
            ensure!(
                before.contains(&&**axis) && axis != ELLIPSIS,
                "`{pattern}` has no axis `{axis}`"
            );
            ensure!(size > 0, "the size of `{axis}` must be positive");
        }
        for term in &from {
            let Term::Group(group) = term else { continue };
            let names = group.join(" ");
            ensure!(!names.contains(ELLIPSIS), "`...` cannot be in a group left of `->`");
            ensure!(
                group.iter().filter(|&axis| !sizes.contains_key(axis)).count() <= 1,
                "to split `({names})`, give all sizes but one, as in `axes = {{ {} = 4 }}`",
                group[0]
            );
        }
        Ok(Self { pattern: pattern.into(), from, to, sizes })
    }

    pub(crate) fn apply(&self, tensor: HostTensor) -> Result<View> {
        let shape = tensor.shape();
        let axes =
            self.split(shape).context(|| format!("`{}` does not fit {shape:?}", self.pattern))?;
        let sizes: Vec<_> = axes.iter().map(|&(_, size)| size).collect();
        let (mut order, mut new_shape) = (Vec::new(), Vec::new());
        for term in &self.to {
            let start = order.len();
            for name in term.axes() {
                order.extend((0..axes.len()).filter(|&at| axes[at].0 == name));
            }
            let parts = order[start..].iter().map(|&at| sizes[at]);
            match term {
                Term::Rest => new_shape.extend(parts),
                Term::Group(_) => new_shape.push(parts.product()),
            }
        }
        Ok(View::permuted(tensor, &sizes, &order, new_shape))
    }

    /// The name and size of each axis of the left side. Those of the ellipsis share its name.
    fn split(&self, shape: &[usize]) -> Result<Vec<(&str, usize)>> {
        let named = self.from.iter().filter(|term| **term != Term::Rest).count();
        let fits =
            if named == self.from.len() { shape.len() == named } else { shape.len() >= named };
        ensure!(fits, "it names {named} dimensions");
        let (mut axes, mut dimensions) = (Vec::new(), shape.iter().copied());
        for term in &self.from {
            let Term::Group(group) = term else {
                axes.extend(
                    dimensions.by_ref().take(shape.len() - named).map(|size| (ELLIPSIS, size)),
                );
                continue;
            };
            let size = dimensions.next().unwrap_or_default();
            let given = |axis| self.sizes.get(axis).copied();
            let known = group.iter().filter_map(given).fold(1, usize::saturating_mul);
            let has_free_axis = group.iter().any(|axis| given(axis).is_none());
            // An empty dimension is not split, which keeps every product of sizes in range.
            let divides = size % known == 0 && (size > 0 || known == 1);
            ensure!(
                if has_free_axis { divides } else { size == known },
                "{size} is not `({})`",
                group.join(" ")
            );
            axes.extend(group.iter().map(|axis| (&**axis, given(axis).unwrap_or(size / known))));
        }
        Ok(axes)
    }
}

fn parse_side(side: &str) -> Result<Vec<Term>> {
    let parse_term = |token: &str| {
        if token == ELLIPSIS {
            return Ok(Term::Rest);
        }
        let inside = token.strip_prefix('(').and_then(|token| token.strip_suffix(')'));
        let mut group = Vec::new();
        for axis in inside.unwrap_or(token).split_whitespace().filter(|&axis| axis != "1") {
            let is_name = axis.starts_with(char::is_alphabetic)
                && axis.chars().all(|c| c.is_alphanumeric() || c == '_');
            ensure!(is_name || axis == ELLIPSIS, "`{axis}` is not the name of an axis");
            group.push(axis.into());
        }
        Ok(Term::Group(group))
    };
    split_einops_pattern(side).into_iter().map(parse_term).collect()
}

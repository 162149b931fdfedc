//! Which tensor of the baseline is which of the target.
//!
//! Each tensor is read once for a sum that no rearrangement changes. Those of one size and nearly one
//! sum are then compared in full, the most alike in name first.

use std::collections::{BTreeMap, BTreeSet};

use firebox_core::{Context, HostTensor, Result, ensure};
use rayon::prelude::*;

use crate::entry::Content;
use crate::view::View;
use crate::{Side, rel_diff};

/// Wide enough for a copy in half precision, and far below what unrelated tensors give.
const SAME_VALUES: f64 = 1e-4;
const SAME_MAGNITUDE: f64 = 0.01;
/// How many tensors one is compared with in full.
const MOST_TRIED: usize = 8;
/// More axes have too many orders.
const MOST_AXES: usize = 5;

pub(super) struct Pairing<'a> {
    pub(super) pairs: Vec<Pair<'a>>,
    /// All names of the baseline and of the target.
    pub(super) names: [Vec<&'a str>; 2],
}

pub(super) struct Pair<'a> {
    pub(super) baseline: &'a str,
    pub(super) target: &'a str,
    /// The baseline's axes, in the target's order.
    pub(super) order: Vec<usize>,
    /// Whether it was paired by shape and name alone, as the values differ.
    pub(super) is_guess: bool,
}

struct Item<'a> {
    name: &'a str,
    view: &'a View,
    /// The sum of the absolute values.
    magnitude: f64,
}

impl<'a> Pairing<'a> {
    pub(super) fn of(baseline: &'a Side, target: &'a Side) -> Result<Self> {
        let (left, right) = (items(baseline)?, items(target)?);
        let names = [&left, &right].map(|items| Vec::from_iter(items.iter().map(|item| item.name)));
        let mut pairs = Vec::new();
        let (mut is_left_free, mut is_right_free) =
            (vec![true; left.len()], vec![true; right.len()]);
        let candidates = candidates(&left, &right);
        // One name with other values is a fault for the comparison to report, not a rename.
        let same_name =
            candidates.iter().take_while(|&&(l, r)| left[l].name == right[r].name).count();
        let passes = [
            (&candidates[..same_name], true),
            (&candidates[..same_name], false),
            (&candidates[..], true),
            (&candidates[..], false),
        ];
        for (candidates, by_values) in passes {
            let mut tries = vec![0; right.len()];
            for &(l, r) in candidates {
                let (from, to) = (&left[l], &right[r]);
                let is_near =
                    (from.magnitude - to.magnitude).abs() <= SAME_MAGNITUDE * to.magnitude;
                if !is_left_free[l]
                    || !is_right_free[r]
                    || by_values && (!is_near || tries[r] >= MOST_TRIED)
                {
                    continue;
                }
                tries[r] += 1;
                let mut orders = orders(&from.view.shape, &to.view.shape).into_iter();
                let order =
                    if by_values { order_of_same_values(from, to, orders)? } else { orders.next() };
                if let Some(order) = order {
                    pairs.push(Pair {
                        baseline: from.name,
                        target: to.name,
                        order,
                        is_guess: !by_values,
                    });
                    (is_left_free[l], is_right_free[r]) = (false, false);
                }
            }
        }
        let places = BTreeMap::from_iter(names[0].iter().copied().zip(0..));
        pairs.sort_by_key(|pair| places.get(pair.baseline).copied());
        Ok(Self { pairs, names })
    }
}

/// The first tensor of each name.
fn items(side: &Side) -> Result<Vec<Item<'_>>> {
    let mut seen = BTreeSet::new();
    let views = side.entries.iter().filter_map(|entry| match &entry.content {
        Content::Tensor(view) if seen.insert(&entry.label.name) => Some((&*entry.label.name, view)),
        _ => None,
    });
    let item = |(name, view): (_, &'_ View)| -> Result<f64> {
        let tensor = view.load().context(|| format!("cannot read {name:?} in {}", side.title))?;
        Ok(magnitude(&tensor))
    };
    let views = Vec::from_iter(views);
    ensure!(!views.is_empty(), "{} has no tensor", side.title);
    let magnitudes = views.par_iter().copied().map(item).collect::<Result<Vec<_>>>()?;
    Ok(views
        .into_iter()
        .zip(magnitudes)
        .map(|((name, view), magnitude)| Item { name, view, magnitude })
        .collect())
}

fn magnitude(tensor: &HostTensor) -> f64 {
    let mut numbers = Vec::new();
    let sum_of_block = |block| {
        numbers.clear();
        tensor.dtype().decode(block, &mut numbers);
        numbers.iter().filter(|number| number.is_finite()).map(|number| number.abs()).sum::<f64>()
    };
    tensor.bytes().chunks(1 << 16).map(sum_of_block).sum()
}

/// The pairs of tensors with the same sizes of axes, the likeliest first: by name, by the numbers of
/// their layers, and by how alike their names are.
fn candidates(left: &[Item<'_>], right: &[Item<'_>]) -> Vec<(usize, usize)> {
    let sizes = |item: &Item<'_>| {
        let mut sizes = item.view.shape.clone();
        sizes.sort_unstable();
        sizes
    };
    let mut by_sizes = BTreeMap::<_, Vec<_>>::new();
    (0..).zip(left).for_each(|(l, item)| by_sizes.entry(sizes(item)).or_default().push(l));
    let [left_words, right_words] =
        [left, right].map(|items| Vec::from_iter(items.iter().map(|item| words(item.name))));
    let mut ranked = Vec::new();
    for (r, item) in right.iter().enumerate() {
        for &l in by_sizes.get(&sizes(item)).into_iter().flatten() {
            let ((from_numbers, from), (to_numbers, to)) = (&left_words[l], &right_words[r]);
            let unshared = from.symmetric_difference(to).count();
            ranked.push((left[l].name != item.name, from_numbers != to_numbers, unshared, r, l));
        }
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., r, l)| (l, r)).collect()
}

/// The numbers of a name's layers, and its words as PyTorch would have them.
fn words(name: &str) -> (Vec<&str>, BTreeSet<String>) {
    let usual = |word: &str| match &*word.to_lowercase() {
        "gamma" => "weight".into(),
        "beta" => "bias".into(),
        "layernorm" | "ln" | "bn" => "norm".into(),
        other => other.to_owned(),
    };
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_number(word));
    (name.split('.').filter(|part| is_number(part)).collect(), words.map(usual).collect())
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Each order of the axes of `from` that gives `to`, beginning with the one that changes least.
fn orders(from: &[usize], to: &[usize]) -> Vec<Vec<usize>> {
    if from.len() > MOST_AXES {
        return Vec::from_iter((from == to).then(|| (0..from.len()).collect()));
    }
    to.iter().fold(vec![Vec::new()], |starts, &size| {
        let longer = |start: Vec<usize>| {
            let fitting =
                (0..from.len()).filter(|axis| from[*axis] == size && !start.contains(axis));
            Vec::from_iter(fitting.map(|axis| [&start[..], &[axis]].concat()))
        };
        starts.into_iter().flat_map(longer).collect()
    })
}

fn order_of_same_values(
    from: &Item<'_>,
    to: &Item<'_>,
    orders: impl Iterator<Item = Vec<usize>>,
) -> Result<Option<Vec<usize>>> {
    let (source, wanted) = (from.view.load()?, to.view.load()?);
    for order in orders {
        let moved =
            View::permuted(source.clone(), source.shape(), &order, wanted.shape().into()).load()?;
        if moved == wanted || rel_diff(&moved, &wanted)? <= SAME_VALUES {
            return Ok(Some(order));
        }
    }
    Ok(None)
}

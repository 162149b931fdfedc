//! Several endless streams as one. Saved runs depend on this order.
//!
//! No random number is used. The next item comes from the input that is furthest behind its share, by
//! Sainte-Laguë's rule for seats, so the shares hold in each batch and not only on average.

use firebox_core::{Result, bail, ensure};

use crate::stream::cursor::Cursor;
use crate::stream::stage::{Input, Next, Open, Opening, Stage, misfit};

/// Shares are whole numbers of these, so that 7 to 3 gives the order of 0.7 to 0.3.
pub(crate) const PARTS: f64 = 1e9;

pub(crate) struct Ingredient<T> {
    pub(crate) open: Open<T>,
    /// How many corpora feed it.
    pub(crate) sources: usize,
    pub(crate) parts: u64,
}

/// Each weight's share of [`PARTS`].
pub(crate) fn parts(weights: &[f64]) -> Result<Vec<u64>> {
    ensure!(!weights.is_empty(), "a mix needs at least one stream");
    if let Some(bad) = weights.iter().find(|weight| !(weight.is_finite() && **weight > 0.0)) {
        bail!("the weight of a stream must be a number above 0, not {bad}");
    }
    // The sum of the weights themselves may overflow.
    let largest = weights.iter().copied().fold(0.0, f64::max);
    let sum: f64 = weights.iter().map(|weight| weight / largest).sum();
    Ok(weights
        .iter()
        .map(|weight| (weight / largest / sum * PARTS).round().max(1.0) as u64)
        .collect())
}

pub(crate) struct Mix<T> {
    inputs: Vec<(Input<T>, u64)>,
    /// For each input, the items taken from it and its cursor.
    taken: Vec<(u64, Cursor)>,
}

impl<T> Mix<T> {
    pub(crate) fn open(
        ingredients: &[Ingredient<T>],
        at: &Cursor,
        opening: Opening<'_>,
    ) -> Result<Self> {
        let taken = match at {
            Cursor::Start => vec![(0, Cursor::Start); ingredients.len()],
            Cursor::Mix(taken) if taken.len() == ingredients.len() => taken.to_vec(),
            _ => return Err(misfit()),
        };
        let mut opening = Opening { repeats: true, ..opening };
        let inputs = ingredients.iter().zip(&taken).map(|(ingredient, (_, at))| {
            let input = (ingredient.open)(at, opening)?;
            opening.first_source += ingredient.sources;
            Ok((input, ingredient.parts))
        });
        Ok(Self { inputs: inputs.collect::<Result<_>>()?, taken })
    }

    /// The input with the least `(taken + 1/2) / parts`, or the first of several.
    fn turn(&self) -> usize {
        let lag = |of: usize, by: usize| {
            u128::from(2 * self.taken[of].0 + 1) * u128::from(self.inputs[by].1)
        };
        (0..self.inputs.len()).min_by(|&a, &b| lag(a, b).cmp(&lag(b, a))).unwrap_or(0)
    }
}

impl<T> Stage<T> for Mix<T> {
    fn next(&mut self) -> Result<Next<T>> {
        let turn = self.turn();
        let Next::Item(value, mut tag) = self.inputs[turn].0.next()? else {
            bail!("a stream of the mix has ended");
        };
        self.taken[turn] = (self.taken[turn].0 + 1, tag.after);
        tag.after = Cursor::Mix(self.taken.as_slice().into());
        Ok(Next::Item(value, tag))
    }
}

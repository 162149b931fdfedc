//! Drawing items so that some may come often and others never. Each draw is a function of the seed,
//! the pass and its place alone, and saved runs depend on every formula in this file.

use std::fmt;

use firebox_core::{Context, Result, bail, ensure};
use firebox_engine::Stream;

use crate::dataset::without_panic;
use crate::fingerprint::Fingerprint;
use crate::permutation::Permutation;

/// How many draws of a user's sampler are hashed into the loader's identity.
const TRIED_DRAWS: usize = 64;

/// Which draw a [sampler of your own](crate::Loader::sampled) is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draw {
    /// The run's seed.
    pub seed: u64,
    /// How many passes came before this one.
    pub pass: u64,
    /// How many draws of this pass came before this one, on all ranks together.
    pub place: usize,
}

impl Draw {
    /// The random numbers of this draw alone.
    pub fn random(&self) -> Stream {
        Stream::new(self.seed, "draw", [self.pass, self.place as u64, 0])
    }

    /// What `index` becomes when the numbers below `len` are shuffled for `purpose`.
    fn shuffled(
        &self,
        purpose: &str,
        [first, second]: [u64; 2],
        len: usize,
        index: usize,
    ) -> usize {
        let key = Stream::new(self.seed, purpose, [first, second, 0]).bits();
        Permutation::new(len as u64, key).get(index as u64) as usize
    }
}

pub(crate) struct Sampler {
    rule: Rule,
    /// The number of draws in a pass.
    pub(crate) draws: usize,
    description: String,
}

enum Rule {
    /// The running sum of the weights, up to the last that is not zero.
    Weighted(Vec<f64>),
    /// The indices of each class.
    Balanced(Vec<Vec<usize>>),
    Own {
        items: usize,
        draw: Box<dyn Fn(Draw) -> usize + Send + Sync>,
    },
}

impl Sampler {
    pub(crate) fn weighted(mut weights: Vec<f64>) -> Result<Self> {
        if let Some(index) =
            weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight))
        {
            let weight = weights[index];
            bail!("item {index} has the weight {weight}, but a weight is finite and 0 or more");
        }
        let Some(last) = weights.iter().rposition(|&weight| weight > 0.0) else {
            bail!("no item has a weight above 0");
        };
        let draws = weights.len();
        let fingerprint = Fingerprint::of(weights.iter().map(|weight| weight.to_bits()));
        weights.truncate(last + 1);
        // Scaled, so that the sum cannot overflow.
        let (largest, mut sum) = (weights.iter().copied().fold(0.0, f64::max), 0.0);
        for weight in &mut weights {
            sum += *weight / largest;
            *weight = sum;
        }
        let description = format!("weighted ({fingerprint})");
        Ok(Self { rule: Rule::Weighted(weights), draws, description })
    }

    pub(crate) fn balanced(classes: Vec<Vec<usize>>) -> Self {
        let sized = classes.iter().flat_map(|class| class.iter().copied().chain([class.len()]));
        let fingerprint = Fingerprint::of(sized.map(|number| number as u64));
        let description = format!("balanced over {} classes ({fingerprint})", classes.len());
        let draws = classes.iter().map(Vec::len).sum();
        Self { rule: Rule::Balanced(classes), draws, description }
    }

    pub(crate) fn own(
        name: &str,
        items: usize,
        draws: usize,
        draw: Box<dyn Fn(Draw) -> usize + Send + Sync>,
    ) -> Result<Self> {
        let description = format!("{draws} drawn by {name}");
        let mut sampler = Self { rule: Rule::Own { items, draw }, draws, description };
        let tried = || {
            let places = (0..draws).step_by(draws.div_ceil(TRIED_DRAWS).max(1));
            let indices = places.map(|place| sampler.index(Draw { seed: 0, pass: 0, place }));
            indices.collect::<Result<Vec<_>>>()
        };
        let indices = tried()?;
        ensure!(
            indices == tried()?,
            "the sampler {name} gives other items when it is asked again, so a run could not \
             resume; let it depend on its `Draw` alone, which has random numbers too"
        );
        sampler.description += &format!(" ({})", Fingerprint::of_indices(&indices));
        Ok(sampler)
    }

    pub(crate) fn index(&self, draw: Draw) -> Result<usize> {
        match &self.rule {
            Rule::Weighted(sums) => Ok(self.by_weight(sums, draw)),
            Rule::Balanced(classes) => Ok(self.by_class(classes, draw)),
            Rule::Own { items, draw: own } => {
                let Draw { pass, place, .. } = draw;
                let index = without_panic(|| match own(draw) {
                    index if index < *items => Ok(index),
                    index => bail!("it gave the index {index} for a dataset of {items} items"),
                });
                index.context(|| format!("the sampler failed at draw {place} of pass {pass}"))
            }
        }
    }

    /// The sum of the weights is cut into one stretch for each draw, and the draws fall into these
    /// in a random order. So in each pass an item comes as often as it should, give or take two.
    fn by_weight(&self, sums: &[f64], draw: Draw) -> usize {
        let stretch = draw.shuffled("weighted", [draw.pass, 0], self.draws, draw.place);
        let last = sums.len() - 1;
        let point = (stretch as f64 + draw.random().uniform()) * (sums[last] / self.draws as f64);
        sums.partition_point(|&sum| sum <= point).min(last)
    }

    /// In each round every class has one turn. A class gives all its items before any comes again,
    /// and goes on in the next pass where it was.
    fn by_class(&self, classes: &[Vec<usize>], draw: Draw) -> usize {
        let count = u128::from(draw.pass) * self.draws as u128 + draw.place as u128;
        let (round, turn) = div_rem(count, classes.len());
        let class = draw.shuffled("classes", [round, 0], classes.len(), turn);
        let members = &classes[class];
        let (cycle, member) = div_rem(round.into(), members.len());
        members[draw.shuffled("members", [class as u64, cycle], members.len(), member)]
    }
}

fn div_rem(count: u128, len: usize) -> (u64, usize) {
    ((count / len as u128) as u64, (count % len as u128) as usize)
}

impl fmt::Display for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

use std::fmt;
use std::ops::{Bound, RangeBounds};

use firebox_core::internal::pattern::Pattern;

use crate::Schedule;

/// Some parameters of a model, with their own learning rate, weight decay or frozen span.
///
/// A parameter may be in several groups. It takes its rate, and its decay, from the last group that
/// sets one, and is frozen while any group is. A group that has one place of a tied parameter has
/// all of them.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_learner::{Group, Learner};
///
/// let mut learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.01)
///     .group(Group::new("head", "intercept").rate_factor(10.0))?
///     .group(Group::new("body", "slope").frozen(..5))?;
/// let loss = learner.module().loss(&[(1.0, 1.0)]);
/// learner.optimize(loss)?;
/// assert_eq!(Vec::from_iter(learner.group_rates()), [("head", 0.1), ("body", 0.0)]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Group {
    pub(crate) name: String,
    pub(crate) members: Members,
    pub(crate) schedule: Option<Box<dyn Schedule>>,
    pub(crate) factor: Option<f64>,
    pub(crate) layer_factor: Option<f64>,
    pub(crate) decay: Option<f64>,
    pub(crate) frozen: Option<(Bound<u64>, Bound<u64>)>,
}

#[derive(Debug)]
pub(crate) enum Members {
    Matching(Pattern),
    Vectors,
}

impl Group {
    /// The parameters at or below the paths that match `pattern`, in which `*` stands for any text
    /// and `|` separates alternatives: `head`, `layers.*.query` or `embeddings|layers.0`.
    pub fn new(name: &str, pattern: &str) -> Self {
        Self::of(name, Members::Matching(Pattern::new(pattern)))
    }

    /// The parameters of one dimension, which usually get no weight decay.
    pub fn biases_and_norms() -> Self {
        Self::of("biases_and_norms", Members::Vectors)
    }

    fn of(name: &str, members: Members) -> Self {
        let (schedule, factor, layer_factor, decay, frozen) = Default::default();
        Self { name: name.into(), members, schedule, factor, layer_factor, decay, frozen }
    }

    /// Follows `rate` in place of the learner's schedule.
    #[must_use]
    pub fn rate(self, rate: impl Schedule + 'static) -> Self {
        Self { schedule: Some(Box::new(rate)), ..self }
    }

    /// Multiplies the rate by `factor`.
    #[must_use]
    pub fn rate_factor(self, factor: f64) -> Self {
        Self { factor: Some(factor), ..self }
    }

    /// Gives the last layer the full rate, and each other `factor` times that of the next.
    ///
    /// A layer is known by the numbers in its path. Members without one, such as embeddings, come
    /// before the first layer.
    #[must_use]
    pub fn rate_by_layer(self, factor: f64) -> Self {
        Self { layer_factor: Some(factor), ..self }
    }

    /// Shrinks the parameters by `decay` times their rate in each update, as AdamW does. This takes
    /// the place of the optimizer's own weight decay.
    #[must_use]
    pub fn weight_decay(self, decay: f64) -> Self {
        Self { decay: Some(decay), ..self }
    }

    /// Freezes the group while the number of updates made is in `span`: `..50` for the first fifty,
    /// or `..` for all. Its dropout and its running statistics stand still too.
    #[must_use]
    pub fn frozen(self, span: impl RangeBounds<u64>) -> Self {
        Self { frozen: Some((span.start_bound().cloned(), span.end_bound().cloned())), ..self }
    }

    pub(crate) fn sets_rate(&self) -> bool {
        self.schedule.is_some() || self.factor.is_some() || self.layer_factor.is_some()
    }

    pub(crate) fn is_frozen(&self, updates: u64) -> bool {
        self.frozen.is_some_and(|span| span.contains(&updates))
    }
}

/// A checkpoint keeps this text, to notice other settings.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the group `{}`", self.name)?;
        if let Members::Matching(pattern) = &self.members {
            write!(f, " of `{pattern}`")?;
        }
        if self.schedule.is_some() {
            f.write_str(", its own rate")?;
        }
        let numbers =
            [("factor", self.factor), ("by layer", self.layer_factor), ("decay", self.decay)];
        for (what, number) in numbers {
            number.map_or(Ok(()), |number| write!(f, ", {what} {number}"))?;
        }
        let Some((start, end)) = self.frozen else { return Ok(()) };
        let start = match start {
            Bound::Included(start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        match end {
            Bound::Included(last) => write!(f, ", frozen {start}..{}", last.saturating_add(1)),
            Bound::Excluded(end) => write!(f, ", frozen {start}..{end}"),
            Bound::Unbounded => write!(f, ", frozen {start}.."),
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

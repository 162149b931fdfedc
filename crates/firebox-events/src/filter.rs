use std::fmt;
use std::sync::Arc;

use crate::Event;

pub(crate) type Predicate = Arc<dyn Fn(u64) -> bool + Send + Sync>;

/// Conditions on an event's counter, all of which must hold.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub(crate) every: Option<u64>,
    pub(crate) after: Option<u64>,
    pub(crate) before: Option<u64>,
    pub(crate) once: Option<Vec<u64>>,
    pub(crate) predicates: Vec<Predicate>,
}

impl Filter {
    #[inline]
    pub(crate) fn matches(&self, count: u64) -> bool {
        let in_step = if self.after.is_some() || self.before.is_some() {
            let after = self.after.unwrap_or(0);
            count > after
                && self.before.is_none_or(|before| count < before)
                && self.every.is_none_or(|every| (count - after - 1).is_multiple_of(every))
        } else {
            self.every.is_none_or(|every| count.is_multiple_of(every))
        };
        in_step
            && self.once.as_ref().is_none_or(|counts| counts.contains(&count))
            && self.predicates.iter().all(|predicate| predicate(count))
    }

    /// A lower bound on the first matching count from `from` on. It is exact for a plain `every`.
    pub(crate) fn earliest(&self, from: u64) -> u64 {
        match (self.every, self.after.or(self.before)) {
            (Some(every), None) => from.checked_next_multiple_of(every).unwrap_or(u64::MAX),
            _ => from,
        }
    }

    /// Whether there is no condition, so that every count matches.
    pub(crate) fn is_open(&self) -> bool {
        let Self { every, after, before, once, predicates } = self;
        every.or(*after).or(*before).is_none() && once.is_none() && predicates.is_empty()
    }

    pub(crate) fn check(&self, event: Event) -> Result<(), ZeroFilter> {
        let filter = if self.every == Some(0) {
            "every"
        } else if self.before == Some(0) {
            "before"
        } else if self.once.as_ref().is_some_and(|counts| counts.contains(&0)) {
            "once"
        } else {
            return Ok(());
        };
        Err(ZeroFilter { event, filter })
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in [("every", self.every), ("after", self.after), ("before", self.before)]
        {
            if let Some(value) = value {
                write!(f, ".{name}({value})")?;
            }
        }
        if let Some(counts) = &self.once {
            write!(f, ".once_each({counts:?})")?;
        }
        self.predicates.iter().try_for_each(|_| f.write_str(".when(..)"))
    }
}

/// A trigger has `every(0)`, `once(0)` or `before(0)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZeroFilter {
    event: Event,
    filter: &'static str,
}

impl fmt::Display for ZeroFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the filter `{}` on `{}` must be 1 or more, not 0", self.filter, self.event)
    }
}

impl std::error::Error for ZeroFilter {}

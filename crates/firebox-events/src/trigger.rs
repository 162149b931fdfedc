use std::fmt;
use std::ops::BitOr;
use std::sync::Arc;

use crate::Event;
use crate::filter::{Filter, Predicate, ZeroFilter};

/// When a handler runs: one or more events, each with its filters.
///
/// Filters combine, so `.every(4).before(12)` matches 1, 5 and 9. A filter replaces an earlier one
/// of its kind, except that every `when` must hold. A filter on a union applies to each of its
/// events. A handler runs once for an event, however many members of a union match.
///
/// ```
/// use firebox_events::{COMPLETED, EPOCH_COMPLETED};
///
/// let early_and_last = EPOCH_COMPLETED.every(4).before(12) | COMPLETED;
/// let epochs = (1..20).filter(|&epoch| early_and_last.matches(EPOCH_COMPLETED, epoch));
/// assert_eq!(Vec::from_iter(epochs), [1, 5, 9]);
/// ```
#[derive(Clone, Default)]
pub struct Trigger {
    pub(crate) members: Vec<(Event, Filter)>,
}

/// Defines each filter once, for events and triggers alike.
macro_rules! filters {
    ($type:ty) => {
        impl $type {
            /// Matches multiples of `n`, 0 included. Inside a window set by `after` or `before`, it
            /// counts from the window's first value instead.
            #[must_use]
            pub fn every(self, n: u64) -> Trigger {
                Trigger::from(self).narrow(|filter| filter.every = Some(n))
            }

            /// Matches only `n`.
            #[must_use]
            pub fn once(self, n: u64) -> Trigger {
                self.once_each([n])
            }

            /// Matches only the listed values.
            #[must_use]
            pub fn once_each(self, values: impl IntoIterator<Item = u64>) -> Trigger {
                let values = Vec::from_iter(values);
                Trigger::from(self).narrow(|filter| filter.once = Some(values.clone()))
            }

            /// Matches values above `n`.
            #[must_use]
            pub fn after(self, n: u64) -> Trigger {
                Trigger::from(self).narrow(|filter| filter.after = Some(n))
            }

            /// Matches values from 1 to `n - 1`.
            #[must_use]
            pub fn before(self, n: u64) -> Trigger {
                Trigger::from(self).narrow(|filter| filter.before = Some(n))
            }

            /// Matches the values that `predicate` accepts.
            #[must_use]
            pub fn when(self, predicate: impl Fn(u64) -> bool + Send + Sync + 'static) -> Trigger {
                let predicate: Predicate = Arc::new(predicate);
                Trigger::from(self).narrow(|filter| filter.predicates.push(predicate.clone()))
            }
        }

        impl<Other: Into<Trigger>> BitOr<Other> for $type {
            type Output = Trigger;

            fn bitor(self, other: Other) -> Trigger {
                let mut union = Trigger::from(self);
                union.members.extend(other.into().members);
                union
            }
        }
    };
}

filters!(Event);
filters!(Trigger);

impl Trigger {
    /// A trigger that matches nothing.
    pub fn never() -> Self {
        Self::default()
    }

    /// Whether `event` matches when its counter stands at `count`.
    pub fn matches(&self, event: Event, count: u64) -> bool {
        self.members.iter().any(|(member, filter)| *member == event && filter.matches(count))
    }

    pub(crate) fn check(&self) -> Result<(), ZeroFilter> {
        self.members.iter().try_for_each(|(event, filter)| filter.check(*event))
    }

    fn narrow(mut self, change: impl Fn(&mut Filter)) -> Self {
        self.members.iter_mut().for_each(|(_, filter)| change(filter));
        self
    }
}

impl From<Event> for Trigger {
    fn from(event: Event) -> Self {
        Self { members: vec![(event, Filter::default())] }
    }
}

impl fmt::Debug for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.members.is_empty() {
            return f.write_str("never");
        }
        let members = self.members.iter().map(|(event, filter)| format!("{event}{filter:?}"));
        f.write_str(&members.collect::<Vec<_>>().join(" | "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{COMPLETED, ITERATION_COMPLETED as STEP};

    fn matching(trigger: Trigger) -> Vec<u64> {
        (0..=12).filter(|&count| trigger.matches(STEP, count)).collect()
    }

    #[test]
    fn filters_match_their_documented_values() {
        assert_eq!(matching(STEP.every(5)), [0, 5, 10]);
        assert_eq!(matching(STEP.once(7)), [7]);
        assert_eq!(matching(STEP.once_each([9, 2])), [2, 9]);
        assert_eq!(matching(STEP.after(10)), [11, 12]);
        assert_eq!(matching(STEP.before(3)), [1, 2]);
        assert_eq!(matching(STEP.every(4).before(12)), [1, 5, 9]);
        assert_eq!(matching(STEP.every(3).after(4).before(11)), [5, 8]);
        assert_eq!(matching(STEP.when(u64::is_power_of_two).after(1)), [2, 4, 8]);
        assert_eq!(matching(STEP.after(u64::MAX)), []);
    }

    #[test]
    fn a_union_matches_what_any_member_does() {
        assert_eq!(matching(STEP.once(1) | COMPLETED | STEP.every(6)), [0, 1, 6, 12]);
        assert_eq!(matching(Trigger::never() | COMPLETED), []);
    }

    #[test]
    fn a_filter_of_zero_is_an_error() {
        for trigger in [STEP.every(0), STEP.once_each([3, 0]), COMPLETED | STEP.before(0)] {
            let message = trigger.check().unwrap_err().to_string();
            assert!(message.ends_with("on `iteration_completed` must be 1 or more, not 0"));
        }
        assert_eq!(STEP.after(0).check(), Ok(()));
    }

    #[test]
    fn a_trigger_prints_as_it_is_written() {
        let trigger = STEP.every(2).after(4) | COMPLETED;
        assert_eq!(format!("{trigger:?}"), "iteration_completed.every(2).after(4) | completed");
        assert_eq!(format!("{:?}", Trigger::never()), "never");
    }

    #[test]
    fn a_custom_event_is_never_a_builtin_one() {
        assert_ne!(Event::custom("completed"), COMPLETED);
        assert_eq!(Event::custom("a"), Event::custom("a"));
        assert_ne!(Event::custom("a"), Event::custom("b"));
    }
}

//! Tells memory that keeps growing from memory that is warming up or settling.
//!
//! A leak is steady: the least use in each of several stretches of steps lies above that of the stretch
//! before, by a similar amount for each step. Caches and allocators grow in jumps, or ever more slowly.

use std::collections::VecDeque;

const STRETCHES: usize = 8;
/// How many of the latest samples are looked at, so that fast and slow leaks both show.
const SPANS: [usize; 4] = [48, 192, 768, 3072];
const LEAST_BYTES: f64 = 32e6;
/// The least growth, as a share of what was in use before.
const LEAST_SHARE: f64 = 0.1;
/// The share of the mean growth per step that every stretch must reach.
const STEADINESS: f64 = 0.4;

#[derive(Debug, Default)]
pub(super) struct Growth {
    /// An iteration and its bytes, oldest first.
    samples: VecDeque<(u64, u64)>,
}

/// The growth from one sample to a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Leak {
    pub(super) iterations: u64,
    pub(super) bytes: f64,
}

impl Growth {
    pub(super) fn add(&mut self, iteration: u64, bytes: u64) -> Option<Leak> {
        if self.samples.len() == SPANS[SPANS.len() - 1] {
            self.samples.pop_front();
        }
        self.samples.push_back((iteration, bytes));
        let samples = &*self.samples.make_contiguous();
        SPANS.into_iter().find_map(|span| leak_in(samples.get(samples.len().checked_sub(span)?..)?))
    }
}

fn leak_in(samples: &[(u64, u64)]) -> Option<Leak> {
    let stretches = samples.chunks(samples.len() / STRETCHES);
    let floors =
        Vec::from_iter(stretches.filter_map(|it| Some((it[0].0, it.iter().map(|s| s.1).min()?))));
    let between = |from: (u64, u64), to: (u64, u64)| Leak {
        iterations: to.0 - from.0,
        bytes: to.1 as f64 - from.1 as f64,
    };
    let slope = |leak: Leak| leak.bytes / leak.iterations as f64;
    let all = between(floors[0], *floors.last()?);
    let is_steady =
        floors.windows(2).all(|pair| slope(between(pair[0], pair[1])) >= STEADINESS * slope(all));
    (is_steady && all.bytes >= LEAST_BYTES.max(LEAST_SHARE * floors[0].1 as f64)).then_some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The iteration at which a leak shows, if `megabytes` are in use at each.
    fn first_leak(megabytes: impl Fn(f64) -> f64) -> Option<u64> {
        let mut growth = Growth::default();
        (1..5000).find(|&at| growth.add(at, (megabytes(at as f64) * 1e6) as u64).is_some())
    }

    #[test]
    fn steady_growth_is_a_leak_however_slow_late_or_noisy() {
        assert_eq!(first_leak(|at| 200.0 + at), Some(48));
        assert!(first_leak(|at| 200.0 + 0.02 * at + 50.0 * (at % 3.0)).is_some());
        assert!(first_leak(|at| 200.0 + 5.0 * (at - 4000.0).max(0.0)).is_some_and(|at| at < 4050));
    }

    #[test]
    fn warming_up_jumps_and_small_change_are_none() {
        assert_eq!(first_leak(|at| 200.0 + 30.0 * at.min(20.0)), None);
        assert_eq!(first_leak(|at| 700.0 - 500.0 * (-at / 15.0).exp()), None);
        assert_eq!(first_leak(|at| 200.0 + 300.0 * (at / 1500.0).floor()), None);
        assert_eq!(first_leak(|at| 200.0 + 10.0 * (at % 20.0)), None);
        assert_eq!(first_leak(|at| 2000.0 + 0.02 * at), None);
    }
}

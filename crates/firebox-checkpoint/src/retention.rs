//! Which checkpoints to keep. This depends only on their summaries, so it survives a resume.
//!
//! Every list of summaries here is in the order of saving.

use crate::{Score, Summary};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retention {
    pub(crate) last: usize,
    pub(crate) best: usize,
    /// No iteration is to be further from a checkpoint than its age divided by this.
    pub(crate) milestones: Option<u64>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { last: 2, best: usize::MAX, milestones: None }
    }
}

impl Retention {
    pub(crate) fn keeps(self, all: &[&Summary]) -> Vec<bool> {
        // Scores by an earlier metric or on other data cannot be judged now, so their checkpoints stay.
        let is_foreign = |score: &Score| yardstick(all).is_some_and(|y| !score.is_comparable_to(y));
        let mut keeps: Vec<_> =
            all.iter().map(|s| s.score.as_ref().is_some_and(is_foreign)).collect();
        let newest_first = (0..all.len()).rev().filter(|&index| successor(all, index).is_none());
        let best = ranking(all).into_iter().take(self.best);
        for index in newest_first.take(self.last).chain(best) {
            keeps[index] = true;
        }
        if let Some(density) = self.milestones {
            keep_milestones(all, density, &mut keeps);
        }
        keeps
    }
}

/// A checkpoint is deleted once the gap that it leaves is at most that gap's age divided by `density`.
/// A gap only gets older, so it then stays within the bound.
fn keep_milestones(all: &[&Summary], density: u64, keeps: &mut [bool]) {
    let newest = all.last().map_or(0, |summary| summary.iteration);
    let mut before = None;
    for index in (0..all.len()).filter(|&index| successor(all, index).is_none()) {
        let after = all.get(index + 1).map_or(newest, |next| next.iteration);
        let is_small = |gap: u64| gap.saturating_mul(density) <= newest.saturating_sub(after);
        keeps[index] |= !before.is_some_and(|before| is_small(after.saturating_sub(before)));
        if keeps[index] {
            before = Some(all[index].iteration);
        }
    }
}

/// The indices of the checkpoints that compete, best first. The earlier of two equals is better.
pub(crate) fn ranking(all: &[&Summary]) -> Vec<usize> {
    let Some(yardstick) = yardstick(all) else { return Vec::new() };
    let entrant = |index: usize| {
        let score = all[index].score.as_ref().filter(|score| score.is_comparable_to(yardstick))?;
        let mut later = all[index + 1..].iter().take_while(|s| s.iteration == all[index].iteration);
        let is_repeated = later.any(|later| later.score.as_ref() == Some(score));
        (!is_repeated).then_some((index, score))
    };
    let mut entrants: Vec<_> = (0..all.len()).filter_map(entrant).collect();
    entrants.sort_by(|(_, a), (_, b)| a.rank_against(b));
    entrants.into_iter().map(|(index, _)| index).collect()
}

/// The newest score, whose metric and goal are the ones in force.
fn yardstick<'a>(all: &[&'a Summary]) -> Option<&'a Score> {
    all.iter().rev().find_map(|summary| summary.score.as_ref())
}

/// The next save, if it is at the same iteration and so takes this one's place among the last.
fn successor<'a>(all: &[&'a Summary], index: usize) -> Option<&'a Summary> {
    all.get(index + 1).copied().filter(|next| next.iteration == all[index].iteration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Goal;

    /// Each save is an iteration and a loss, with 0 for none.
    #[track_caller]
    fn check(last: usize, best: usize, saves: &[(u64, u8)], kept: &str) {
        let summary = |&(iteration, loss): &(u64, u8)| Summary {
            score: (loss > 0).then(|| Score::new("loss", Goal::Minimize, loss.into())),
            ..Summary::new(iteration, 1)
        };
        let all: Vec<_> = saves.iter().map(summary).collect();
        let keeps =
            Retention { last, best, milestones: None }.keeps(&all.iter().collect::<Vec<_>>());
        assert_eq!(
            keeps.iter().map(|&keep| if keep { 'k' } else { '.' }).collect::<String>(),
            kept
        );
    }

    #[test]
    fn the_last_and_the_best_are_kept() {
        check(2, 1, &[(1, 0), (2, 0), (3, 0)], ".kk");
        check(1, 2, &[(1, 3), (2, 1), (3, 9), (4, 2), (5, 8), (6, 0)], ".k.k.k");
    }

    #[test]
    fn the_earlier_of_two_equal_scores_wins() {
        check(1, 1, &[(1, 2), (2, 2), (3, 0)], "k.k");
    }

    #[test]
    fn saves_at_one_iteration_count_once() {
        check(2, 1, &[(1, 0), (2, 0), (2, 0), (2, 0)], "k..k");
        check(1, 2, &[(1, 5), (2, 1), (2, 1), (3, 0)], "k.kk");
        check(1, 1, &[(1, 5), (2, 1), (2, 0)], ".kk");
    }

    #[test]
    fn milestones_thin_out_with_age_and_leave_no_iteration_far_from_one() {
        for density in [1, 4] {
            let retention = Retention { last: 1, best: 1, milestones: Some(density) };
            let mut all = Vec::new();
            for now in (0..=100_000).step_by(10) {
                all.push(Summary::new(now, 1));
                let mut keeps = retention.keeps(&Vec::from_iter(&all)).into_iter();
                all.retain(|_| keeps.next() == Some(true));
                for pair in all.windows(2) {
                    let (gap, age) =
                        (pair[1].iteration - pair[0].iteration, now - pair[1].iteration);
                    assert!(gap <= 10.max(age / density), "{gap} at the age of {age}");
                }
                // 10,000 saves are four factors of ten.
                assert!(
                    all[0].iteration == 0 && all.len() as u64 <= 4 * (3 * density + 4),
                    "{all:?}"
                );
            }
        }
    }

    #[test]
    fn another_metric_does_not_evict_the_best_by_the_old_one() {
        let scored = |iteration, metric, value| Summary {
            score: Some(Score::new(metric, Goal::Maximize, value)),
            ..Summary::new(iteration, 1)
        };
        let all = [&scored(1, "f1", 0.1), &scored(2, "auc", 0.2), &scored(3, "auc", 0.3)];
        assert_eq!(
            Retention { last: 1, best: 1, milestones: None }.keeps(&all),
            [true, false, true]
        );
        assert_eq!(ranking(&all), [2, 1]);
    }
}

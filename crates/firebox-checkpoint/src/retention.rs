//! Which checkpoints to keep. This depends only on their summaries, so it survives a resume.
//!
//! Every list of summaries here is in the order of saving.

use crate::{Score, Summary};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retention {
    pub(crate) last: usize,
    pub(crate) best: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { last: 2, best: usize::MAX }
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
        keeps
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
        let keeps = Retention { last, best }.keeps(&all.iter().collect::<Vec<_>>());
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
    fn another_metric_does_not_evict_the_best_by_the_old_one() {
        let scored = |iteration, metric, value| Summary {
            score: Some(Score::new(metric, Goal::Maximize, value)),
            ..Summary::new(iteration, 1)
        };
        let all = [&scored(1, "f1", 0.1), &scored(2, "auc", 0.2), &scored(3, "auc", 0.3)];
        assert_eq!(Retention { last: 1, best: 1 }.keeps(&all), [true, false, true]);
        assert_eq!(ranking(&all), [2, 1]);
    }
}

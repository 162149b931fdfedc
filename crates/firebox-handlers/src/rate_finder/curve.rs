use std::path::Path;

use firebox_core::internal::probe::is_replay;
use firebox_core::{Context, Result};

use super::plot;

/// How many points on each side of one are averaged with it.
const REACH: usize = 3;

/// The loss at each rate that a [`RateFinder`](crate::RateFinder) tried.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RateCurve {
    points: Vec<(f64, f64)>,
}

impl RateCurve {
    /// Each rate with the loss of the batches of its update. The last loss may be NaN or infinite.
    pub fn points(&self) -> &[(f64, f64)] {
        &self.points
    }

    /// The rate at which the smoothed loss falls fastest before its lowest point, if it falls.
    pub fn suggestion(&self) -> Option<f64> {
        let smoothed = self.smoothed();
        let (lowest, _) = smoothed.iter().enumerate().min_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
        let fall = |index: usize| {
            smoothed[index.saturating_sub(REACH)].1 - smoothed[lowest.min(index + REACH)].1
        };
        let steepest = (0..lowest).max_by(|&a, &b| fall(a).total_cmp(&fall(b)))?;
        Some(smoothed[steepest].0)
    }

    /// A chart of the loss against the rate, with the suggestion marked.
    pub fn to_svg(&self) -> String {
        plot::svg(&Vec::from_iter(self.finite()), &self.smoothed(), self.suggestion())
    }

    /// Writes the [chart](Self::to_svg) to a file.
    pub fn save_svg(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if is_replay() {
            return Ok(());
        }
        std::fs::write(path, self.to_svg()).context(|| format!("cannot write {}", path.display()))
    }

    pub(super) fn push(&mut self, rate: f64, loss: f64) {
        self.points.push((rate, loss));
    }

    /// Whether the latest losses are four times the first ones. The lowest would be a poor measure,
    /// since it can be near zero.
    pub(super) fn has_diverged(&self) -> bool {
        let span = self.points.len().min(REACH);
        let first = mean_loss(&self.points[..span]);
        let latest = mean_loss(&self.points[self.points.len() - span..]);
        span > 0 && (!latest.is_finite() || latest > first + 3.0 * first.abs())
    }

    fn finite(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points.iter().copied().filter(|(_, loss)| loss.is_finite())
    }

    /// A centred mean, because a running one lags, and so would suggest too high a rate.
    fn smoothed(&self) -> Vec<(f64, f64)> {
        let points = Vec::from_iter(self.finite());
        let smooth = |(index, &(rate, _)): (usize, _)| {
            let around = index.saturating_sub(REACH)..points.len().min(index + REACH + 1);
            (rate, mean_loss(&points[around]))
        };
        points.iter().enumerate().map(smooth).collect()
    }
}

/// Taken from the first loss, so that equal losses have exactly that mean.
fn mean_loss(points: &[(f64, f64)]) -> f64 {
    let first = points.first().map_or(f64::NAN, |(_, loss)| *loss);
    first + points.iter().map(|(_, loss)| loss - first).sum::<f64>() / points.len() as f64
}

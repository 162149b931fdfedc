//! The values of one metric, and ways to make fewer or smoother ones of them.

use std::collections::HashMap;

/// A step and a value.
pub(crate) type Point = (f64, f64);

/// By the metric's name, in the order of logging.
pub(crate) type Curves = HashMap<String, Vec<Point>>;

/// At most about `most` of `points`. Of each stretch it keeps the lowest, the highest and the first that is not
/// finite, so that no spike or gap is lost.
pub(crate) fn thinned(points: &[Point], most: usize) -> Vec<Point> {
    if points.len() <= most {
        return points.into();
    }
    let size = points.len().div_ceil((most / 2).max(1));
    let mut kept = vec![0, points.len() - 1];
    for start in (0..points.len()).step_by(size) {
        let stretch = start..points.len().min(start + size);
        let finite = stretch.clone().filter(|&index| points[index].1.is_finite());
        let by_value = |&a: &usize, &b: &usize| points[a].1.total_cmp(&points[b].1);
        kept.extend(
            [finite.clone().min_by(by_value), finite.max_by(by_value)].into_iter().flatten(),
        );
        kept.extend(stretch.clone().find(|&index| !points[index].1.is_finite()));
    }
    kept.sort_unstable();
    kept.dedup();
    kept.into_iter().map(|index| points[index]).collect()
}

/// A moving average that keeps `weight` of itself at each point, and does not lean towards 0 at the start.
pub(crate) fn smoothed(points: &[Point], weight: f64) -> Vec<Point> {
    let (mut sum, mut total) = (0.0, 0.0);
    let smooth = |&(step, value): &Point| {
        if !value.is_finite() {
            return (step, value);
        }
        (sum, total) = (weight * sum + value, weight * total + 1.0);
        (step, sum / total)
    };
    points.iter().map(smooth).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_ends_the_spikes_and_a_nan() {
        let mut points =
            Vec::from_iter((0..100_000).map(|step| (f64::from(step), f64::from(step % 7))));
        (points[12_345].1, points[12_346].1, points[12_347].1) = (99.0, -99.0, f64::NAN);
        let few = thinned(&points, 100);
        assert!(few.len() <= 103 && few.is_sorted_by_key(|point| point.0), "{few:?}");
        for step in [0.0, 12_345.0, 12_346.0, 12_347.0, 99_999.0] {
            assert!(few.iter().any(|point| point.0 == step), "{step}");
        }
    }

    #[test]
    fn smoothing_starts_at_the_first_value_and_outlasts_a_nan() {
        let smooth = smoothed(&[(1.0, 4.0), (2.0, f64::NAN), (3.0, 1.0)], 0.5);
        assert_eq!((smooth[0].1, smooth[1].1.is_nan(), smooth[2].1), (4.0, true, 2.0));
    }
}

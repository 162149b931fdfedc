use firebox_core::Result;

use super::points::{Clusters, Points};
use crate::builtin::metric;
use crate::linalg::{TILE, squared_distance};
use crate::rows::Rows;
use crate::totals::ratio;
use crate::totals::sums::SampleMean;

metric! {
    /// The mean silhouette of `(points [N, D], labels [N])`, from -1 to 1; higher is better.
    ///
    /// A point scores `(b - a) / max(a, b)`, where `a` is its mean distance to the rest of its cluster
    /// and `b` the least mean distance to another; 0 if it is alone. It is undefined unless there are
    /// at least two clusters, and more points than that.
    ///
    /// It compares all pairs, one at a time. So every feature is kept, in 8 bytes, and a value takes
    /// time in proportion to `N² D`.
    ///
    /// ```
    /// use firebox_core::{Host, HostTensor, Value};
    /// use firebox_metrics::{Meter, Silhouette};
    ///
    /// let mut silhouette = Meter::new(Host::new(), Silhouette::new())?;
    /// let points = HostTensor::new([4, 1], vec![0.0, 0.0, 5.0, 5.0])?;
    /// silhouette.update((points, vec![3, 3, 8, 8]))?;
    /// assert_eq!(silhouette.compute()?, Value::Scalar(1.0));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    Silhouette, "silhouette",
    input: Points,
    terms: |points| points,
    totals: Clusters<Rows>,
    value: |clusters| silhouette(&clusters.all()?),
}

fn silhouette(clusters: &[&Rows]) -> Result<f64> {
    let mut scores = SampleMean::default();
    for (own, cluster) in clusters.iter().enumerate() {
        if cluster.len() == 1 {
            scores.add(0.0);
            continue;
        }
        for tile in Vec::from_iter(cluster.iter()).chunks(TILE) {
            let mut nearest = [f64::INFINITY; TILE];
            for (_, other) in clusters.iter().enumerate().filter(|&(index, _)| index != own) {
                for (nearest, sum) in nearest.iter_mut().zip(distance_sums(tile, other)) {
                    *nearest = nearest.min(sum / other.len() as f64);
                }
            }
            let within = distance_sums(tile, cluster).map(|sum| sum / (cluster.len() - 1) as f64);
            let means = within.into_iter().zip(nearest).take(tile.len());
            scores.extend(means.map(|(a, b)| ratio(b - a, a.max(b))));
        }
    }
    scores.mean()
}

/// For each point of a tile, the sum of its distances to the points of a cluster.
fn distance_sums(tile: &[&[f64]], cluster: &Rows) -> [f64; TILE] {
    let mut sums = [0.0; TILE];
    for other in cluster.iter() {
        for (sum, point) in sums.iter_mut().zip(tile) {
            *sum += squared_distance(point, other).sqrt();
        }
    }
    sums
}

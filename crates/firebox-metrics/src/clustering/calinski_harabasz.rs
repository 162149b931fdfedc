use firebox_core::Result;

use super::points::{Clusters, Points};
use crate::builtin::metric;
use crate::totals::moments::Spread;

metric! {
    /// The Calinski-Harabasz index of `(points [N, D], labels [N])`; higher is better.
    ///
    /// It is the variance between the clusters over that within them, or 1 if there is none within.
    /// It is undefined unless there are at least two clusters, and more points than that.
    CalinskiHarabasz, "calinski_harabasz",
    input: Points,
    terms: |points| points,
    totals: Clusters<Spread>,
    value: |clusters| index(&clusters.all()?),
}

fn index(clusters: &[&Spread]) -> Result<f64> {
    let (mut centroids, mut within) = (Spread::default(), 0.0);
    for cluster in clusters {
        centroids.add(cluster.centre.count, &cluster.centre.mean)?;
        within += cluster.squares.value();
    }
    let (k, n) = (clusters.len() as f64, centroids.centre.count as f64);
    let between = centroids.squares.value();
    Ok(if within == 0.0 { 1.0 } else { (between / (k - 1.0)) / (within / (n - k)) })
}

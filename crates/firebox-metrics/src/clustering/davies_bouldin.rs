use firebox_core::Result;

use super::points::{Clusters, Points};
use crate::builtin::metric;
use crate::linalg::{each_pair, squared_distance};
use crate::rows::Rows;
use crate::totals::ratio;
use crate::totals::sums::mean;

metric! {
    /// The Davies-Bouldin index of `(points [N, D], labels [N])`; lower is better.
    ///
    /// Two clusters score the sum of their mean distances to their centroids, over the distance of
    /// the centroids; 0 if these are the same. The index is the mean of each cluster's highest score.
    /// It is undefined unless there are at least two clusters, and more points than that.
    ///
    /// Every feature is kept, in 8 bytes.
    DaviesBouldin, "davies_bouldin",
    input: Points,
    terms: |points| points,
    totals: Clusters<Rows>,
    value: |clusters| index(&clusters.all()?),
}

fn index(clusters: &[&Rows]) -> Result<f64> {
    let distance = |x: &[f64], y: &[f64]| squared_distance(x, y).sqrt();
    let (mut centroids, mut radii) = (Vec::new(), Vec::new());
    for cluster in clusters {
        // Compensated sums keep equal centroids equal, in whatever order the points came.
        let coordinate = |axis| mean(cluster.iter().map(|point| point[axis]));
        let centroid: Vec<_> = (0..cluster.width()).map(coordinate).collect::<Result<_>>()?;
        radii.push(mean(cluster.iter().map(|point| distance(point, &centroid)))?);
        centroids.push(centroid);
    }
    let mut highest = vec![0.0f64; clusters.len()];
    each_pair(clusters.len(), |i, j| {
        let score = ratio(radii[i] + radii[j], distance(&centroids[i], &centroids[j]));
        (highest[i], highest[j]) = (highest[i].max(score), highest[j].max(score));
    });
    mean(highest)
}

//! Metrics of `(points, cluster labels)`, which need no true labels.

mod calinski_harabasz;
mod davies_bouldin;
mod points;
mod silhouette;

pub use self::calinski_harabasz::CalinskiHarabasz;
pub use self::davies_bouldin::DaviesBouldin;
pub use self::silhouette::Silhouette;

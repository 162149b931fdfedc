//! Labelled points, and totals for each label.

use std::collections::BTreeMap;

use firebox_core::{Result, Tensor};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::readers::{Reader, rows};
use crate::rows::Rows;
use crate::totals::moments::Spread;
use crate::totals::{Totals, Update, require_samples, same_width};
use crate::{Input, check};

/// Points `[N, D]` and their labels `[N]`, which are any whole numbers from 0 up.
pub(super) struct Points {
    rows: Rows,
    labels: Vec<u64>,
}

impl Reader for Points {
    type Read = Self;

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        batch.require_pair()?;
        let (points, labels) = (batch.shape(0)?, batch.shape(1)?);
        require!(
            matches!((points, labels), ([n, (1..)], [m]) if n == m),
            ShapeMismatch,
            "expected points [N, D] and labels [N], found {points:?} and {labels:?}"
        );
        Ok(())
    }

    fn read(batch: &Input) -> Result<Self> {
        Ok(Self {
            rows: rows("points", batch, 0)?,
            labels: check::ids("labels", batch.tensor(1)?)?,
        })
    }
}

/// What is kept of a cluster.
pub(super) trait Cluster: Totals {
    fn add_point(&mut self, point: &[f64]) -> Result<()>;

    /// The number of its points, and that of their features.
    fn shape(&self) -> [usize; 2];
}

impl Cluster for Rows {
    fn add_point(&mut self, point: &[f64]) -> Result<()> {
        self.push(point);
        Ok(())
    }

    fn shape(&self) -> [usize; 2] {
        [self.len(), self.width()]
    }
}

impl Cluster for Spread {
    fn add_point(&mut self, point: &[f64]) -> Result<()> {
        self.add(1, point)
    }

    fn shape(&self) -> [usize; 2] {
        [self.centre.count as usize, self.centre.mean.len()]
    }
}

/// The clusters that have points, by label.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Clusters<C>(BTreeMap<u64, C>);

impl<C: Cluster> Clusters<C> {
    /// Fails unless there are at least two clusters, and more points than that.
    pub(super) fn all(&self) -> Result<Vec<&C>> {
        let (clusters, points) = (self.0.len(), self.0.values().map(|one| one.shape()[0]).sum());
        require_samples(points > 0)?;
        require!(clusters > 1, Undefined, "all points are in one cluster");
        require!(clusters < points, Undefined, "each point is alone in its cluster");
        Ok(self.0.values().collect())
    }

    fn width(&self) -> usize {
        self.0.values().next().map_or(0, |cluster| cluster.shape()[1])
    }
}

impl<C: Cluster> Update<Points> for Clusters<C> {
    fn update(&mut self, Points { rows, labels }: Points) -> Result<()> {
        same_width(self.width(), rows.width())?;
        let mut points = rows.iter().zip(labels);
        points.try_for_each(|(point, label)| self.0.entry(label).or_default().add_point(point))
    }
}

impl<C: Cluster> Totals for Clusters<C> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        same_width(self.width(), other.width())?;
        Totals::merge(&mut self.0, &other.0)
    }
}

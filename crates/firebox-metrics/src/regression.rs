use firebox_core::{Backend, Distance, Result, Value};

use crate::builtin::{builtin, without_settings};
use crate::error::require;
use crate::totals::{SampleMean, ratio};
use crate::{Input, check, shrink};

/// Takes the result of [`shrink::row_distances`] and finishes it, if the device did not. Returns
/// the length of a row and the distance of each.
pub(crate) fn row_distances(batch: &Input, distance: Distance) -> Result<(usize, Vec<f64>)> {
    let width = batch.count(0)?;
    if batch.part_count() == 2 {
        let sums = batch.tensor(1)?.to_f64s();
        let bad = sums.iter().position(|sum| !sum.is_finite()).unwrap_or(sums.len());
        require!(
            bad == sums.len(),
            NonFinite,
            "sample {bad} holds a NaN or an infinity, or its error overflows the device's floats"
        );
        return Ok((width, sums));
    }
    let (mut errors, targets) = check::finite_pair(&batch.slice(1..3))?;
    for (error, target) in errors.iter_mut().zip(targets) {
        *error = match distance {
            Distance::Absolute => (*error - target).abs(),
            Distance::Squared => (*error - target) * (*error - target),
        };
    }
    Ok((width, errors.chunks(width.max(1)).map(|row| row.iter().sum()).collect()))
}

macro_rules! mean_distance {
    ($(#[$docs:meta])* $type:ident, $name:literal, $distance:ident, $finish:expr) => {
        without_settings!($(#[$docs])* $type(SampleMean));

        builtin!($type, $name, {
            fn reduce<B: Backend>(
                &self,
                backend: &B,
                batch: Input<B::Tensor>,
            ) -> Result<Input<B::Tensor>> {
                shrink::row_distances(backend, batch, Distance::$distance)
            }

            fn accumulate(&mut self, batch: &Input) -> Result<()> {
                let (width, sums) = row_distances(batch, Distance::$distance)?;
                self.totals.count += (width * sums.len()) as u64;
                sums.into_iter().for_each(|sum| self.totals.sum.add(sum));
                Ok(())
            }

            fn compute(&self) -> Result<Value> {
                self.totals.value().map($finish).map(Value::Scalar)
            }
        });
    };
}

mean_distance! {
    /// The mean absolute error over all elements of `(predictions, targets)` of one shape.
    Mae, "mae", Absolute, std::convert::identity
}

mean_distance! {
    /// The mean squared error over all elements of `(predictions, targets)` of one shape.
    Mse, "mse", Squared, std::convert::identity
}

mean_distance! {
    /// The root of [`Mse`], taken last.
    Rmse, "rmse", Squared, f64::sqrt
}

without_settings! {
    /// The mean cosine between the rows of `(predictions, targets)`, both `[N, D]`. A row of zeros
    /// scores 0.
    CosineSimilarity(SampleMean)
}

builtin!(CosineSimilarity, "cosine_similarity", {
    fn reduce<B: Backend>(&self, _: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        check::dimensions(&batch, ["N", "D"])?;
        Ok(batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let [_, width] = check::dimensions(batch, ["N", "D"])?;
        let (predictions, targets) = check::finite_pair(batch)?;
        let rows = predictions.chunks(width.max(1)).zip(targets.chunks(width.max(1)));
        self.totals
            .extend(rows.map(|(x, y)| ratio(dot(x, y), dot(x, x).sqrt() * dot(y, y).sqrt())));
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.value()?.clamp(-1.0, 1.0).into())
    }
});

pub(crate) fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

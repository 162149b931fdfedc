//! The errors that a device can sum for each sample.

use firebox_core::{Backend, Distance, Result, Value};

use crate::builtin::{builtin, declare};
use crate::totals::sums::SampleMean;
use crate::{Input, shrink};

macro_rules! mean_distance {
    ($(#[$docs:meta])* $type:ident, $name:literal, $distance:ident, $finish:expr) => {
        declare!($(#[$docs])* $type(SampleMean));

        builtin!($type, $name, {
            fn reduce<B: Backend>(
                &self,
                backend: &B,
                batch: Input<B::Tensor>,
            ) -> Result<Input<B::Tensor>> {
                shrink::row_distances(backend, batch, Distance::$distance)
            }

            fn accumulate(&mut self, batch: &Input) -> Result<()> {
                let (width, sums) = shrink::finish_row_distances(batch, Distance::$distance)?;
                self.totals.count += (width * sums.len()) as u64;
                sums.into_iter().for_each(|sum| self.totals.sum.add(sum));
                Ok(())
            }

            fn compute(&self) -> Result<Value> {
                self.totals.mean().map($finish).map(Value::Scalar)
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

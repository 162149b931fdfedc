use burn::nn::pool::{
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d,
};
use burn::tensor::Tensor;
use firebox_cpu::pool::{AveragePool, MaxPool, global_average, global_average_backward};

use super::windows::{Slide, windows};
use crate::bridge::{Values, record_one};
use crate::fallback::{Reason, or_burns, require};
use crate::traits::Fast;
use crate::watch::{plain, watch};

macro_rules! pools {
    ($($layer:ident of $rank:literal: |$pool:ident, $input:ident| $kernel:expr;)+) => {$(
        impl Fast<Tensor<$rank>> for $layer {
            type Output = Tensor<$rank>;

            fn fast(&self, input: Tensor<$rank>) -> Tensor<$rank> {
                let ($pool, $input) = (self, &input);
                let call = watch(plain(stringify!($layer), self), &[&input]);
                call.output(or_burns(stringify!($layer), $kernel, || self.forward(input)))
            }
        }
    )+};
}

pools! {
    MaxPool1d of 3: |p, x| max(x, Slide::along(p.kernel_size, p.stride, p.dilation, &p.padding), p.ceil_mode);
    MaxPool2d of 4: |p, x| max(x, Slide::over(p.kernel_size, p.stride, p.dilation, &p.padding), p.ceil_mode);
    AvgPool1d of 3: |p, x| {
        average(x, Slide::along(p.kernel_size, p.stride, 1, &p.padding), p.count_include_pad, p.ceil_mode)
    };
    AvgPool2d of 4: |p, x| {
        average(x, Slide::over(p.kernel_size, p.stride, [1, 1], &p.padding), p.count_include_pad, p.ceil_mode)
    };
    AdaptiveAvgPool1d of 3: |p, x| global(x, p.output_size == 1);
    AdaptiveAvgPool2d of 4: |p, x| global(x, p.output_size == [1, 1]);
}

fn max<const D: usize>(
    input: &Tensor<D>,
    slides: [Slide; 2],
    rounds_up: bool,
) -> Result<Tensor<D>, Reason> {
    let x = Values::of(input)?;
    let area: usize = input.dims()[2..].iter().product();
    require(area < u32::MAX as usize, "a plane has over 2^32 elements")?;
    let (windows, shape) = windows(slides, input.dims(), rounds_up)?;
    let (y, pool) = MaxPool::forward(x.floats(), windows);
    Ok(record_one(input, (y, shape), move |dy| pool.backward(dy)))
}

fn average<const D: usize>(
    input: &Tensor<D>,
    slides: [Slide; 2],
    counts_padding: bool,
    rounds_up: bool,
) -> Result<Tensor<D>, Reason> {
    let x = Values::of(input)?;
    require(!rounds_up, "`ceil_mode` has no kernel")?;
    let (windows, shape) = windows(slides, input.dims(), false)?;
    let pool = AveragePool::new(windows, counts_padding);
    Ok(record_one(input, (pool.forward(x.floats()), shape), move |dy| pool.backward(dy)))
}

fn global<const D: usize>(input: &Tensor<D>, is_global: bool) -> Result<Tensor<D>, Reason> {
    let (x, mut shape) = (Values::of(input)?, input.dims());
    require(is_global, "only an output of size 1 has a kernel")?;
    let area = shape[2..].iter().product();
    shape[2..].fill(1);
    let y = global_average(x.floats(), area);
    Ok(record_one(input, (y, shape), move |dy| global_average_backward(dy, area)))
}

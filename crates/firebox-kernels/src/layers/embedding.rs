use burn::nn::Embedding;
use burn::tensor::{Int, Tensor};
use firebox_cpu::embedding as kernel;

use crate::bridge::{Values, record_one};
use crate::fallback::{Reason, or_burns, require};
use crate::traits::Fast;
use crate::watch::{holding, watch};

impl Fast<Tensor<2, Int>> for Embedding {
    type Output = Tensor<3>;

    fn fast(&self, input: Tensor<2, Int>) -> Tensor<3> {
        let call = watch(holding("Embedding", &self.weight, 1), &[&input]);
        call.output(or_burns("Embedding", look_up(&self.weight.val(), &input), || {
            self.forward(input)
        }))
    }
}

fn look_up(weight: &Tensor<2>, input: &Tensor<2, Int>) -> Result<Tensor<3>, Reason> {
    let (table, shape @ [rows, width], [batch, time]) =
        (Values::of(weight)?, weight.dims(), input.dims());
    let indices = indices_below(input, rows)?;
    let y = kernel::forward(table.floats(), width, &indices);
    Ok(record_one(weight, (y, [batch, time, width]), move |dy| {
        kernel::backward(shape, &indices, dy)
    }))
}

pub(super) fn indices_below<const D: usize>(
    tensor: &Tensor<D, Int>,
    limit: usize,
) -> Result<Vec<usize>, Reason> {
    require(!tensor.dims().contains(&0), "a tensor is empty")?;
    let in_range = |index: i64| usize::try_from(index).ok().filter(|&index| index < limit);
    tensor.to_data().iter().map(in_range).collect::<Option<_>>().ok_or("an index is out of range")
}

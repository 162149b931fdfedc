//! Convolution and pooling.

use burn::module::Param;
use burn::nn::conv::{Conv1d, Conv1dConfig, Conv2dConfig};
use burn::nn::pool::{
    AdaptiveAvgPool1dConfig, AdaptiveAvgPool2dConfig, AvgPool1dConfig, AvgPool2dConfig,
    MaxPool1dConfig, MaxPool2dConfig,
};
use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use burn::tensor::{DType, Tensor};
use firebox::kernels::Fast;
use proptest::prelude::*;

use crate::support::{check, device, for_all, size};

#[derive(Clone, Copy, Debug)]
struct Axis {
    len: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    padding: [usize; 2],
}

/// The input is at least as long as the window, whose every position sees some of it.
fn axis(most: usize) -> impl Strategy<Value = Axis> {
    (size(most), size(4), size(3), size(2), [0..3_usize, 0..3_usize], any::<bool>()).prop_map(
        |(more, kernel, stride, dilation, [before, after], is_even)| Axis {
            len: dilation * (kernel - 1) + more,
            kernel,
            stride,
            dilation,
            padding: [before, if is_even { before } else { after }]
                .map(|padding| padding.min(kernel / 2)),
        },
    )
}

fn padding_1d(Axis { padding: [left, right], .. }: Axis, is_same: bool) -> PaddingConfig1d {
    if is_same { PaddingConfig1d::Same } else { PaddingConfig1d::Explicit(left, right) }
}

fn padding_2d([y, x]: [Axis; 2], is_same: bool) -> PaddingConfig2d {
    match (is_same, y.padding, x.padding) {
        (true, ..) => PaddingConfig2d::Same,
        (_, [0, 0], [0, 0]) => PaddingConfig2d::Valid,
        (_, [top, bottom], [left, right]) => PaddingConfig2d::Explicit(top, left, bottom, right),
    }
}

#[test]
fn convolution_in_one_dimension_agrees_with_burn() {
    let options = ([size(3), size(4), size(80), size(20)], axis(300), any::<[bool; 2]>());
    for_all(80, options, |([batch, groups, from, to], x, [is_same, bias]), case| {
        let layer = (Conv1dConfig::new(groups * from, groups * to, x.kernel).with_groups(groups))
            .with_stride(x.stride)
            .with_dilation(x.dilation)
            .with_padding(padding_1d(x, is_same));
        // Burn's own `forward` has a wrong gradient with both groups and a stride. In `f64`, `fast`
        // goes around that by way of Burn's `conv2d`.
        let burns = |layer: &Conv1d, input: Tensor<3>| {
            if groups == 1 || x.stride == 1 {
                return layer.forward(input);
            }
            let mut wide = layer.clone();
            wide.weight = Param::initialized(layer.weight.id, layer.weight.val().cast(DType::F64));
            wide.bias =
                layer.bias.as_ref().map(|b| Param::initialized(b.id, b.val().cast(DType::F64)));
            wide.fast(input.cast(DType::F64)).cast(DType::F32)
        };
        let layer = layer.with_bias(bias).init(&device());
        case.check(&layer, [batch, groups * from, x.len], |layer, x| layer.fast(x), burns);
    });
}

#[test]
fn convolution_in_two_dimensions_agrees_with_burn() {
    let options =
        ([size(3), size(4), size(20), size(20)], [axis(14), axis(36)], any::<[bool; 2]>());
    for_all(150, options, |([batch, groups, from, to], axes @ [y, x], [is_same, bias]), case| {
        let layer = (Conv2dConfig::new([groups * from, groups * to], [y.kernel, x.kernel])
            .with_groups(groups))
        .with_stride([y.stride, x.stride])
        .with_dilation([y.dilation, x.dilation])
        .with_padding(padding_2d(axes, is_same));
        check!(case, layer.with_bias(bias).init(&device()), [batch, groups * from, y.len, x.len]);
    });
}

#[test]
fn pooling_in_one_dimension_agrees_with_burn() {
    for_all(
        100,
        ([size(3), size(9)], axis(300), any::<[bool; 3]>()),
        |([batch, channels], x, flags), case| {
            let ([is_same, rounds_up, counts_padding], shape) = (flags, [batch, channels, x.len]);
            let max =
                (MaxPool1dConfig::new(x.kernel).with_stride(x.stride).with_dilation(x.dilation))
                    .with_padding(padding_1d(x, is_same))
                    .with_ceil_mode(rounds_up && !is_same && x.padding[0] == x.padding[1]);
            check!(case, max.init(), shape);
            let average = AvgPool1dConfig::new(x.kernel)
                .with_stride(x.stride)
                .with_padding(padding_1d(x, is_same));
            check!(case, average.with_count_include_pad(counts_padding).init(), shape);
            check!(case, AdaptiveAvgPool1dConfig::new(1).init(), shape);
        },
    );
}

#[test]
fn pooling_in_two_dimensions_agrees_with_burn() {
    let options = ([size(3), size(9)], [axis(20), axis(40)], any::<[bool; 3]>());
    for_all(
        150,
        options,
        |([batch, channels], axes @ [y, x], [is_same, rounds_up, counts_padding]), case| {
            let (shape, kernel, strides) =
                ([batch, channels, y.len, x.len], [y.kernel, x.kernel], [y.stride, x.stride]);
            let is_even = !is_same && axes.iter().all(|axis| axis.padding[0] == axis.padding[1]);
            let max = (MaxPool2dConfig::new(kernel)
                .with_strides(strides)
                .with_dilation([y.dilation, x.dilation]))
            .with_padding(padding_2d(axes, is_same))
            .with_ceil_mode(rounds_up && is_even);
            check!(case, max.init(), shape);
            // Of equal values, the same one must get the gradient.
            let ties = |x: Tensor<4>| x.clone() - x.clone().detach() + x.detach().round();
            case.check(
                &max.init(),
                shape,
                |pool, x| pool.fast(ties(x)),
                |pool, x| pool.forward(ties(x)),
            );
            // The usual windows have a kernel of their own.
            let (halving, larger) =
                (MaxPool2dConfig::new([2, 2]).init(), [batch, channels, y.len + 1, x.len + 1]);
            check!(case, halving, larger);
            case.check(
                &halving,
                larger,
                |pool, x| pool.fast(ties(x)),
                |pool, x| pool.forward(ties(x)),
            );
            let average = AvgPool2dConfig::new(kernel)
                .with_strides(strides)
                .with_padding(padding_2d(axes, is_same));
            check!(case, average.with_count_include_pad(counts_padding).init(), shape);
            check!(case, AdaptiveAvgPool2dConfig::new([1, 1]).init(), shape);
        },
    );
}

//! The windows of Burn's convolutions and pools. Burn keeps the size of its padding private.

use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use firebox_cpu::{Axis, Windows};

use crate::fallback::{MISFIT, Reason, require};

/// A layer's settings along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub(super) kernel: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    /// Before and after the input. `None` is Burn's `Same`.
    pub(super) padding: Option<[usize; 2]>,
}

impl Slide {
    /// The axes of a layer of one dimension, whose planes are one row high.
    pub(super) fn along(
        kernel: usize,
        stride: usize,
        dilation: usize,
        padding: &PaddingConfig1d,
    ) -> [Self; 2] {
        let padding = match *padding {
            PaddingConfig1d::Same => None,
            PaddingConfig1d::Valid => Some([0, 0]),
            PaddingConfig1d::Explicit(left, right) => Some([left, right]),
        };
        [
            Self { kernel: 1, stride: 1, dilation: 1, padding: Some([0, 0]) },
            Self { kernel, stride, dilation, padding },
        ]
    }

    pub(super) fn over(
        kernel: [usize; 2],
        stride: [usize; 2],
        dilation: [usize; 2],
        padding: &PaddingConfig2d,
    ) -> [Self; 2] {
        let padding = match *padding {
            PaddingConfig2d::Same => [None; 2],
            PaddingConfig2d::Valid => [Some([0, 0]); 2],
            PaddingConfig2d::Explicit(top, left, bottom, right) => {
                [Some([top, bottom]), Some([left, right])]
            }
        };
        [0, 1].map(|i| Self {
            kernel: kernel[i],
            stride: stride[i],
            dilation: dilation[i],
            padding: padding[i],
        })
    }

    fn axis(self, input: usize, rounds_up: bool) -> Result<Axis, Reason> {
        let Self { kernel, stride, dilation, padding } = self;
        require(kernel > 0 && stride > 0 && dilation > 0, MISFIT)?;
        // Burn's `Same` takes no account of dilation.
        let same = ((input.div_ceil(stride) - 1) * stride + kernel).saturating_sub(input);
        let [before, after] = padding.unwrap_or([same / 2, same - same / 2]);
        let travel =
            (input + before + after).checked_sub(dilation * (kernel - 1) + 1).ok_or(MISFIT)?;
        let mut output = travel / stride + 1;
        if rounds_up {
            require(before == after, "`ceil_mode` with uneven padding has no kernel")?;
            // The last window must not begin after the input.
            output = travel.div_ceil(stride) + 1;
            output -= usize::from((output - 1) * stride >= input + before);
        }
        Ok(Axis { input, output, kernel, stride, dilation, padding: before })
    }
}

/// The windows over `[batch, channels, length]` or `[batch, channels, height, width]`, and that shape
/// with the output's length, or its height and width.
pub(super) fn windows<const D: usize>(
    [down, across]: [Slide; 2],
    mut shape: [usize; D],
    rounds_up: bool,
) -> Result<(Windows, [usize; D]), Reason> {
    let height = if D == 4 { shape[2] } else { 1 };
    let axes = [down.axis(height, rounds_up)?, across.axis(shape[D - 1], rounds_up)?];
    shape[2] = axes[0].output;
    shape[D - 1] = axes[1].output;
    Ok((Windows(axes), shape))
}

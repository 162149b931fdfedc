//! Functions of single elements.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::machine::output::in_tasks;
use crate::machine::simd::{Simd, vectorized};
use crate::machine::threads::GRAIN;
use crate::machine::vector::{Lanes, Vector};

/// An activation function. All but ReLU have the form `x * gate(x)`.
#[derive(Clone, Copy, Debug)]
pub enum Activation {
    /// A NaN passes.
    Relu,
    /// The gate is the normal distribution function.
    Gelu,
    /// The gate is that function's approximation by `tanh`.
    GeluTanh,
    /// The gate is the logistic function.
    Silu,
}

impl Activation {
    /// The function of each element.
    pub fn forward(self, x: &[f32]) -> Vec<f32> {
        in_tasks(x.len(), GRAIN, |start, y| {
            let x = &x[start..][..y.len()];
            vectorized!(|simd| y.write(
                #[inline(always)]
                |at| self.value(simd, simd.load(&x[at]))
            ))
        })
    }

    /// The gradient of `x`. For ReLU, its output can stand in for `x`.
    pub fn backward(self, x: &[f32], dy: &[f32]) -> Vec<f32> {
        in_tasks(x.len(), GRAIN, |start, dx| {
            let (x, dy) = (&x[start..][..dx.len()], &dy[start..][..dx.len()]);
            vectorized!(|simd| dx.write(
                #[inline(always)]
                |at| { self.gradient(simd, simd.load(&x[at]), simd.load(&dy[at])) }
            ))
        })
    }

    #[inline(always)]
    fn value<S: Simd>(self, simd: S, x: Vector<S>) -> Vector<S> {
        match self {
            Self::Relu => (!x.at_most(0.0)).keep(x),
            Self::Gelu => x * normal(simd, x).value,
            Self::GeluTanh => x * approximate_normal(simd, x).value,
            Self::Silu => x * logistic(simd, x).value,
        }
    }

    #[inline(always)]
    fn gradient<S: Simd>(self, simd: S, x: Vector<S>, dy: Vector<S>) -> Vector<S> {
        let gate = match self {
            Self::Relu => return (!x.at_most(0.0)).keep(dy),
            Self::Gelu => normal(simd, x),
            Self::GeluTanh => approximate_normal(simd, x),
            Self::Silu => logistic(simd, x),
        };
        x.mul_add(gate.slope, gate.value) * dy
    }
}

struct Gate<S: Simd> {
    value: Vector<S>,
    slope: Vector<S>,
}

/// By formula 7.1.26 of Abramowitz and Stegun, which is within 1e-7.
#[inline(always)]
fn normal<S: Simd>(simd: S, x: Vector<S>) -> Gate<S> {
    const COEFFICIENTS: [f32; 5] =
        [1.061_405_4, -1.453_152, 1.421_413_7, -0.284_496_74, 0.254_829_6];
    let bell = (x * x * -0.5).exp();
    let t = simd.splat(1.0) / x.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2, 1.0);
    let tail = t.polynomial(const { halved(COEFFICIENTS) }) * t * bell;
    Gate {
        value: x.less_than(0.0).select(tail, simd.splat(1.0) - tail),
        slope: bell * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2),
    }
}

const fn halved([a, b, c, d, e]: [f32; 5]) -> [f32; 5] {
    [a / 2.0, b / 2.0, c / 2.0, d / 2.0, e / 2.0]
}

/// `(1 + tanh u) / 2` is the logistic function of `2 u`.
#[inline(always)]
fn approximate_normal<S: Simd>(simd: S, x: Vector<S>) -> Gate<S> {
    const LINEAR: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f32 = LINEAR * 0.044_715;
    let square = x * x;
    let Gate { value, slope } = logistic(simd, square.mul_add(CUBIC, LINEAR) * x);
    Gate { value, slope: slope * square.mul_add(3.0 * CUBIC, LINEAR) }
}

#[inline(always)]
fn logistic<S: Simd>(simd: S, x: Vector<S>) -> Gate<S> {
    let odds = (-x.abs()).exp();
    let larger = simd.splat(1.0) / (odds + 1.0);
    let smaller = odds * larger;
    Gate { value: x.less_than(0.0).select(smaller, larger), slope: smaller * larger }
}

//! Sixteen floats, with the operators of one.

use std::mem::MaybeUninit;
use std::ops::{Add, BitAnd, BitOr, Div, Index, IndexMut, Mul, Neg, Not, Range, Sub};

use bytemuck::cast;

use super::simd::Simd;

pub(crate) const LANES: usize = 16;

/// Where one vector lies in a row, which it indexes. Only the last of a row has fewer than 16 elements.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Span {
    /// The same with all its lanes, for a row that has room for them.
    #[inline(always)]
    pub(crate) fn whole(self) -> Self {
        Self { len: LANES, ..self }
    }
}

impl Index<Span> for [f32] {
    type Output = Self;

    #[inline(always)]
    fn index(&self, span: Span) -> &Self {
        &self[span.start..span.start + span.len]
    }
}

impl IndexMut<Span> for [f32] {
    #[inline(always)]
    fn index_mut(&mut self, span: Span) -> &mut Self {
        &mut self[span.start..span.start + span.len]
    }
}

/// Visits the vectors of a row of `len` elements. `visit` is compiled twice, so that whole vectors need
/// no mask.
#[inline(always)]
pub(crate) fn for_vectors(len: usize, mut visit: impl FnMut(Span)) {
    for index in 0..len / LANES {
        visit(Span { start: index * LANES, len: LANES });
    }
    let rest = len % LANES;
    if rest > 0 {
        visit(Span { start: len - rest, len: rest });
    }
}

/// `0..len` in pieces of `size`, of which the last may be shorter.
pub(crate) fn blocks(len: usize, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..len.div_ceil(size)).map(move |index| index * size..len.min((index + 1) * size))
}

#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd>(S, S::f32s);

/// A truth value for each lane.
#[derive(Clone, Copy)]
pub(crate) struct Mask<S: Simd>(S, S::m32s);

/// Making vectors.
pub(crate) trait Lanes: Simd {
    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        Vector(self, self.splat_f32s(value))
    }

    #[inline(always)]
    fn vector(self, values: [f32; LANES]) -> Vector<Self> {
        Vector(self, cast(values))
    }

    #[inline(always)]
    fn with_bits(self, bits: Self::u32s) -> Vector<Self> {
        Vector(self, cast(bits))
    }

    /// The first 16 of `values`, with zeros after their end.
    #[inline(always)]
    fn load(self, values: &[f32]) -> Vector<Self> {
        match values.first_chunk() {
            Some(&whole) => self.vector(whole),
            None => self.vector(self.load_first(values)),
        }
    }

    /// Like [`load`](Self::load), with `filler` for the zeros.
    #[inline(always)]
    fn load_or(self, values: &[f32], filler: f32) -> Vector<Self> {
        match values.first_chunk() {
            Some(&whole) => self.vector(whole),
            None => self.first(values.len()).select(self.load(values), self.splat(filler)),
        }
    }

    /// The even and the odd ones among the first 32 of `values`, with zeros after their end.
    #[inline(always)]
    fn load_pairs(self, values: &[f32]) -> [Vector<Self>; 2] {
        const EVEN: [u32; LANES] = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30];
        const ODD: [u32; LANES] = [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31];
        let both = match values.first_chunk() {
            Some(&both) => both,
            None => cast([self.load(values).1, self.load(&values[LANES.min(values.len())..]).1]),
        };
        [self.vector(self.pick(both, EVEN)), self.vector(self.pick(both, ODD))]
    }

    /// The reverse of [`load_pairs`](Self::load_pairs).
    #[inline(always)]
    fn interleave(self, even: Vector<Self>, odd: Vector<Self>) -> [Vector<Self>; 2] {
        const LOW: [u32; LANES] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
        const HIGH: [u32; LANES] = [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31];
        let both = cast([even.1, odd.1]);
        [self.vector(self.pick(both, LOW)), self.vector(self.pick(both, HIGH))]
    }

    /// 0, 1, 2 and so on.
    #[inline(always)]
    fn count_from(self, first: u32) -> Self::u32s {
        const COUNT: [u32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        self.add_u32s(cast(COUNT), self.splat_u32s(first))
    }

    /// The lanes in which `bits` are less than `limit`.
    #[inline(always)]
    fn below(self, bits: Self::u32s, limit: u32) -> Mask<Self> {
        Mask(self, self.less_than_u32s(bits, self.splat_u32s(limit)))
    }

    /// The first `count` lanes.
    #[inline(always)]
    fn first(self, count: usize) -> Mask<Self> {
        self.below(self.count_from(0), count.min(LANES) as u32)
    }
}

impl<S: Simd> Lanes for S {}

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub(crate) fn to_array(self) -> [f32; LANES] {
        cast(self.1)
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> S::u32s {
        cast(self.1)
    }

    /// Overwrites the first 16 of `values`, or as many as there are.
    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f32]) {
        match values.first_chunk_mut() {
            Some(whole) => *whole = self.to_array(),
            None => self.0.store_first(values, self.to_array()),
        }
    }

    /// Initialises the first 16 of `slots`, or as many as there are.
    #[inline(always)]
    pub(super) fn init(self, slots: &mut [MaybeUninit<f32>]) {
        match slots.first_chunk_mut::<LANES>() {
            Some(whole) => _ = whole.write_copy_of_slice(&self.to_array()),
            None => self.0.init_first(slots, self.to_array()),
        }
    }

    #[inline(always)]
    pub(crate) fn add_to(self, values: &mut [f32]) {
        (self.0.load(values) + self).store(values);
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: impl Operand<S>, term: impl Operand<S>) -> Self {
        let (simd, factor, term) = (self.0, factor.on(self.0), term.on(self.0));
        match S::FUSES {
            true => Self(simd, simd.mul_add_f32s(self.1, factor.1, term.1)),
            false => self * factor + term,
        }
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        Self(self.0, self.0.abs_f32s(self.1))
    }

    #[inline(always)]
    pub(crate) fn less_than(self, other: impl Operand<S>) -> Mask<S> {
        Mask(self.0, self.0.less_than_f32s(self.1, other.on(self.0).1))
    }

    #[inline(always)]
    pub(crate) fn at_most(self, other: impl Operand<S>) -> Mask<S> {
        Mask(self.0, self.0.less_than_or_equal_f32s(self.1, other.on(self.0).1))
    }

    #[inline(always)]
    pub(crate) fn equals(self, other: impl Operand<S>) -> Mask<S> {
        Mask(self.0, self.0.equal_f32s(self.1, other.on(self.0).1))
    }

    #[inline(always)]
    pub(crate) fn is_nan(self) -> Mask<S> {
        !self.equals(self)
    }

    /// The larger in each lane. A NaN in `other` is passed over.
    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        self.less_than(other).select(other, self)
    }

    /// pulp adds by halves, in the same order for AVX2 and AVX-512.
    #[inline(always)]
    pub(crate) fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// The largest lane. None may be NaN.
    #[inline(always)]
    pub(crate) fn largest(self) -> f32 {
        self.0.reduce_max_f32s(self.1)
    }

    /// `e` to the power of lanes that are not above 0, within 3e-7 of the value. It is 0 below -87,
    /// where it would be subnormal.
    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        /// Adding this leaves a number's nearest integer, plus the exponent's bias, in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
        /// ln 2 in two parts, of which the first has so few bits that its multiples are exact.
        const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
        let simd = self.0;
        let rounded = self.mul_add(std::f32::consts::LOG2_E, ROUNDER);
        let power = rounded - ROUNDER;
        let rest = power.mul_add(-LN_2[1], power.mul_add(-LN_2[0], self));
        let taylor =
            rest.polynomial([1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
        let scale = simd.with_bits(simd.wrapping_dyn_shl_u32s(rounded.bits(), simd.splat_u32s(23)));
        self.less_than(-87.0).select(simd.splat(0.0), taylor * scale)
    }

    /// The highest power's coefficient comes first.
    #[inline(always)]
    pub(crate) fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut value = self.0.splat(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            value = value.mul_add(self, coefficient);
        }
        value
    }
}

impl<S: Simd> Mask<S> {
    #[inline(always)]
    pub(crate) fn select(self, if_set: Vector<S>, if_clear: Vector<S>) -> Vector<S> {
        Vector(self.0, self.0.select_f32s(self.1, if_set.1, if_clear.1))
    }

    /// `values` where the mask is set, and zero elsewhere.
    #[inline(always)]
    pub(crate) fn keep(self, values: Vector<S>) -> Vector<S> {
        self.select(values, self.0.splat(0.0))
    }
}

/// A vector, or one number for all lanes.
pub(crate) trait Operand<S: Simd> {
    fn on(self, simd: S) -> Vector<S>;
}

impl<S: Simd> Operand<S> for Vector<S> {
    #[inline(always)]
    fn on(self, _: S) -> Self {
        self
    }
}

impl<S: Simd> Operand<S> for f32 {
    #[inline(always)]
    fn on(self, simd: S) -> Vector<S> {
        simd.splat(self)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $instruction:ident),+) => {$(
        impl<S: Simd, T: Operand<S>> $trait<T> for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.on(self.0).1))
            }
        }
    )+};
}

arithmetic!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd> Neg for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(self.0, self.0.neg_f32s(self.1))
    }
}

impl<S: Simd> Not for Mask<S> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(self.0, self.0.not_m32s(self.1))
    }
}

impl<S: Simd> BitAnd for Mask<S> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0, self.0.and_m32s(self.1, other.1))
    }
}

impl<S: Simd> BitOr for Mask<S> {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0, self.0.or_m32s(self.1, other.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::simd::vectorized;

    fn exp(x: f32) -> f32 {
        vectorized!(|simd| simd.splat(x).exp().to_array()[0])
    }

    #[test]
    fn exp_is_as_close_as_it_says() {
        for x in (0..87_000).map(|i| i as f32 * -0.001) {
            let error = f64::from(exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 3e-7, "{error} at {x}");
        }
        assert_eq!(
            [exp(0.0), exp(-88.0), exp(-1e30), exp(f32::NEG_INFINITY)],
            [1.0, 0.0, 0.0, 0.0]
        );
        assert!(exp(f32::NAN).is_nan());
    }
}

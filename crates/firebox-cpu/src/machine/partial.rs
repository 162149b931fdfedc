//! Loading and storing fewer elements than a vector has.
//!
//! pulp's own `partial_load` and `partial_store` are not used. In 0.22.3 those of `V3_512b` reach 8
//! elements too far, and those of `V4` are an indirect call.

#![allow(unsafe_code, reason = "masked instructions take pointers")]

use std::mem::MaybeUninit;

use bytemuck::cast;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3_512b, V4};
use pulp::{Scalar512b, Simd};

/// Both methods take at most the first 16 elements of their slice.
pub(crate) trait Partial: Simd {
    /// The lanes after the end of `values` are zero.
    fn load_first(self, values: &[f32]) -> [f32; 16];

    fn init_first(self, slots: &mut [MaybeUninit<f32>], lanes: [f32; 16]);

    #[inline(always)]
    fn store_first(self, values: &mut [f32], lanes: [f32; 16]) {
        // SAFETY: The layout is the same, and `init_first` writes nothing but numbers.
        self.init_first(
            unsafe { &mut *(std::ptr::from_mut(values) as *mut [MaybeUninit<f32>]) },
            lanes,
        );
    }
}

impl Partial for Scalar512b {
    #[inline(always)]
    fn load_first(self, values: &[f32]) -> [f32; 16] {
        let mut lanes = [0.0; 16];
        lanes.iter_mut().zip(values).for_each(|(lane, value)| *lane = *value);
        lanes
    }

    #[inline(always)]
    fn init_first(self, slots: &mut [MaybeUninit<f32>], lanes: [f32; 16]) {
        slots.iter_mut().zip(lanes).for_each(|(slot, lane)| _ = slot.write(lane));
    }
}

/// A vector is two halves of 8 lanes. pulp's store of a half avoids AVX2's masked store, which is slow
/// on AMD.
#[cfg(target_arch = "x86_64")]
impl Partial for V3_512b {
    #[inline(always)]
    fn load_first(self, values: &[f32]) -> [f32; 16] {
        let (low, high) = values.split_at(values.len().min(8));
        cast([self.0.partial_load_f32s(low), self.0.partial_load_f32s(high)])
    }

    #[inline(always)]
    fn init_first(self, slots: &mut [MaybeUninit<f32>], lanes: [f32; 16]) {
        let (low, high) = slots.split_at_mut(slots.len().min(8));
        let [low_lanes, high_lanes] = cast(lanes);
        for (slots, lanes) in [(low, low_lanes), (high, high_lanes)] {
            let mask = self.0.mask_between_m32s(0, slots.len().min(8) as u32);
            // SAFETY: The mask covers no more than `slots`, which may be written.
            unsafe { self.0.mask_store_ptr_f32s(mask, slots.as_mut_ptr().cast(), lanes) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Partial for V4 {
    #[inline(always)]
    fn load_first(self, values: &[f32]) -> [f32; 16] {
        // SAFETY: The mask covers no more than `values`.
        cast(unsafe { self.avx512f._mm512_maskz_loadu_ps(mask(values.len()), values.as_ptr()) })
    }

    #[inline(always)]
    fn init_first(self, slots: &mut [MaybeUninit<f32>], lanes: [f32; 16]) {
        let (to, mask) = (slots.as_mut_ptr().cast(), mask(slots.len()));
        // SAFETY: The mask covers no more than `slots`, which may be written.
        unsafe { self.avx512f._mm512_mask_storeu_ps(to, mask, cast(lanes)) };
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn mask(len: usize) -> u16 {
    ((1u32 << len.min(16)) - 1) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(simd: impl Partial) {
        let numbers: [f32; 48] = std::array::from_fn(|index| index as f32 + 1.0);
        for len in 0..=20 {
            let first = |lane: usize| if lane < len.min(16) { numbers[lane] } else { 0.0 };
            assert_eq!(simd.load_first(&numbers[..len]), std::array::from_fn(first));
            let mut stored = [0.0; 48];
            simd.store_first(&mut stored[..len], std::array::from_fn(|lane| numbers[lane]));
            assert_eq!(stored, std::array::from_fn(first));
        }
    }

    #[test]
    fn nothing_beyond_the_slice_is_read_or_written() {
        check(Scalar512b);
        #[cfg(target_arch = "x86_64")]
        {
            pulp::x86::V3::try_new().map(V3_512b).into_iter().for_each(check);
            V4::try_new().into_iter().for_each(check);
        }
    }
}

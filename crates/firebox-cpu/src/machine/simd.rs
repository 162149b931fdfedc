//! Choosing vector instructions at run time.
//!
//! A kernel is written once, generic over [`Simd`], and [`vectorized!`] compiles it for each
//! instruction set. Only code that is inlined into that macro gets the instructions. So every
//! function and closure between it and a vector operation is `#[inline(always)]`; without that the
//! results are right, and fifty times as slow.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256, __m512, _MM_HINT_T0};
use std::sync::LazyLock;

use firebox_core::warning;
use pulp::Scalar512b;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V3_512b, V4};

use super::partial::Partial;

/// Chooses a slower instruction set than the best, such as to test it.
const VARIABLE: &str = "FIREBOX_SIMD";

/// Eight rows of eight.
pub(crate) type Square = [[f32; 8]; 8];

/// Proof that the processor has an instruction set. Its vectors have 16 lanes.
pub(crate) trait Simd: Partial {
    /// Whether a multiplication and an addition are one instruction.
    const FUSES: bool;
    /// How many vectors fit into the registers.
    const REGISTERS: usize;

    /// Asks for the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}

    #[inline(always)]
    fn transpose(self, rows: Square) -> Square {
        std::array::from_fn(|i| std::array::from_fn(|j| rows[j][i]))
    }

    /// The elements of `values` at `indices`, which should be constants.
    #[inline(always)]
    fn pick(self, values: [f32; 32], indices: [u32; 16]) -> [f32; 16] {
        let mut picked = [0.0; 16];
        for (lane, index) in picked.iter_mut().zip(indices) {
            *lane = values[index as usize];
        }
        picked
    }
}

impl Simd for Scalar512b {
    const FUSES: bool = cfg!(target_arch = "aarch64");
    const REGISTERS: usize = 4;
}

#[cfg(target_arch = "x86_64")]
impl Simd for V3_512b {
    const FUSES: bool = true;
    const REGISTERS: usize = 8;

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        self.0.sse._mm_prefetch::<_MM_HINT_T0>(address.cast());
    }

    #[inline(always)]
    fn transpose(self, rows: Square) -> Square {
        transpose_with_avx(self.0, rows)
    }
}

#[cfg(target_arch = "x86_64")]
impl Simd for V4 {
    const FUSES: bool = true;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        self.sse._mm_prefetch::<_MM_HINT_T0>(address.cast());
    }

    #[inline(always)]
    fn transpose(self, rows: Square) -> Square {
        transpose_with_avx(*self, rows)
    }

    #[inline(always)]
    fn pick(self, values: [f32; 32], indices: [u32; 16]) -> [f32; 16] {
        let [low, high]: [__m512; 2] = pulp::cast(values);
        pulp::cast(self.avx512f._mm512_permutex2var_ps(low, pulp::cast(indices), high))
    }
}

/// Swaps single elements, then pairs, then halves.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_with_avx(V3 { avx, .. }: V3, rows: Square) -> Square {
    let rows: [__m256; 8] = pulp::cast(rows);
    let (mut pairs, mut halves, mut columns) = (rows, rows, rows);
    for i in [0, 2, 4, 6] {
        pairs[i] = avx._mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = avx._mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
        halves[to] = avx._mm256_shuffle_ps::<0x44>(pairs[from], pairs[from + 2]);
        halves[to + 1] = avx._mm256_shuffle_ps::<0xee>(pairs[from], pairs[from + 2]);
    }
    for i in 0..4 {
        columns[i] = avx._mm256_permute2f128_ps::<0x20>(halves[i], halves[i + 4]);
        columns[i + 4] = avx._mm256_permute2f128_ps::<0x31>(halves[i], halves[i + 4]);
    }
    pulp::cast(columns)
}

#[derive(Clone, Copy)]
pub(crate) enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(V3_512b),
    /// Loops over 16 elements, which the compiler turns into SSE or NEON.
    Portable(Scalar512b),
}

pub(crate) static CHOSEN: LazyLock<(&str, InstructionSet)> = LazyLock::new(|| {
    let portable = ("portable", InstructionSet::Portable(Scalar512b));
    let all = [
        #[cfg(target_arch = "x86_64")]
        V4::try_new().map(|simd| ("avx512", InstructionSet::Avx512(simd))),
        #[cfg(target_arch = "x86_64")]
        V3::try_new().map(|simd| ("avx2", InstructionSet::Avx2(V3_512b(simd)))),
        Some(portable),
    ];
    let available = || all.into_iter().flatten();
    let best = available().next().unwrap_or(portable);
    let Some(wanted) = std::env::var_os(VARIABLE) else { return best };
    available().find(|(name, _)| wanted == **name).unwrap_or_else(|| {
        let names = Vec::from_iter(available().map(|(name, _)| name)).join(", ");
        warning!("{VARIABLE} is {wanted:?}, but this processor has {names}: using {}", best.0);
        best
    })
});

/// The vector instructions that the kernels use: `avx512`, `avx2` or `portable`.
pub fn instruction_set() -> &'static str {
    CHOSEN.0
}

/// The `FnOnce` bound matters: a closure that is inferred to be `Fn` is called through a shim that
/// is not inlined.
#[inline(always)]
pub(crate) fn enter<S: Simd, T>(simd: S, body: impl FnOnce() -> T) -> T {
    simd.vectorize(body)
}

/// Evaluates `$body` with `$simd` as the chosen instruction set.
macro_rules! vectorized {
    (|$simd:ident| $body:expr) => {{
        use $crate::machine::simd::{CHOSEN, InstructionSet, enter};
        match CHOSEN.1 {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512($simd) => enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2($simd) => enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            InstructionSet::Portable($simd) => enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
        }
    }};
}

pub(crate) use vectorized;

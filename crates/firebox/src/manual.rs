//! Has `cargo test` compile and run the Rust in the README and the manual.

macro_rules! pages {
    ($($page:ident),+) => {$(
        #[doc = include_str!(concat!("../../../docs/", stringify!($page), ".md"))]
        mod $page {}
    )+};
}

pages!(
    checkpoints,
    comparing,
    data,
    distributed,
    engine,
    handlers,
    logging,
    metrics,
    porting,
    profiling,
    streams
);

#[cfg(feature = "flex")]
#[doc = include_str!("../../../README.md")]
mod readme {}

#[cfg(feature = "flex")]
pages!(fit, kernels, tutorial);

#[cfg(feature = "flex")]
#[doc = include_str!("../../../docs/fine-tuning.md")]
mod fine_tuning {}

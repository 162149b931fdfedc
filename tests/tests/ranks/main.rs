//! Training on several ranks. Each scenario runs on threads, and with the feature `mpi` also as
//! processes under `mpirun`.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod averaging;
mod events;
mod failures;
mod fitting;
#[path = "../../../crates/firebox-dist/tests/dist/launch.rs"]
mod launch;
mod line;
mod measuring;
mod measuring_sets;
#[cfg(feature = "flex")]
mod on_burn;
#[cfg(feature = "mpi")]
mod processes;
mod records;
mod resuming;
mod stopping;
mod training;

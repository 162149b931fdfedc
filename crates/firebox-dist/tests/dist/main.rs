//! Ranks and collectives, on threads, in child processes and (feature `mpi`) under `mpirun`.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod calls;
mod collectives;
mod failures;
mod launch;
mod launchers;
#[cfg(feature = "mpi")]
mod mpi;

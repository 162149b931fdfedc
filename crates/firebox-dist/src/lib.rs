//! Ranks and collectives for firebox.
//!
//! - [`World`] says which of a job's processes this is, under torchrun, Slurm and the launchers
//!   of MPI.
//! - [`rank_zero_call`] and [`all_rank_call`] choose the ranks that run a piece of code.
//! - [`Communicator`] holds the collectives. Its ranks are a lone process, threads, or (with the
//!   feature `mpi`) processes on any number of machines.
//!
//! ```
//! use firebox_dist::{Communicator, rank_zero_call};
//!
//! // Under `mpirun -n 4` this is one of four ranks; started plainly, it is the only one.
//! let communicator = Communicator::from_env()?;
//! let mut samples = [250.0_f64];
//! communicator.all_reduce_sum("samples", &mut samples)?;
//! rank_zero_call(|| println!("{} samples in all", samples[0]))?;
//! # Ok::<(), firebox_core::Error>(())
//! ```

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod calls;
mod collectives;
mod communicator;
mod environment;
mod join;
mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod pool;
mod scoped;
mod stamp;
mod threads;
mod transport;
mod world;

pub use calls::{all_rank_call, rank_call, rank_zero_call};
pub use collectives::Summand;
pub use communicator::Communicator;
pub use launcher::Launcher;
pub use transport::Transport;
pub use world::World;

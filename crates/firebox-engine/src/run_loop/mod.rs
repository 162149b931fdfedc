//! What happens in a call of `run`. Each file adds methods to the engine.
//!
//! `launch` decides how the run begins, with `restore` if there is a snapshot. `phases` is the loop.
//! It fires events through `dispatch`, and between them `checks` acts on requests, which may `save`
//! a snapshot. `lockstep` keeps several ranks together.

mod beginning;
mod checks;
mod dispatch;
mod launch;
pub(crate) mod lockstep;
mod phases;
mod restore;
mod save;

//! Plain data that says where a run stands and how far it may go.

pub(crate) mod boundary;
pub(crate) mod counters;
pub(crate) mod heartbeat;
pub(crate) mod limit;
pub(crate) mod loop_state;
pub(crate) mod metrics;
pub(crate) mod outcome;
pub(crate) mod refusal;
pub(crate) mod requests;
pub(crate) mod run_state;
pub(crate) mod stopwatch;

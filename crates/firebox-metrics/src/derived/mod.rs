//! Metrics that are functions of others.

pub(crate) mod formula;
mod totals;

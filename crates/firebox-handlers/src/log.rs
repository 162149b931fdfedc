//! Sends a run to loggers.

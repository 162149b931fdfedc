//! Feeds outputs to a metric.

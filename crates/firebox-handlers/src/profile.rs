//! Profiles chosen steps.

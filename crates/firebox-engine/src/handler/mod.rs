//! The code that an engine calls, and what that code can see and ask for.

pub(crate) mod attachment;
pub(crate) mod context;
pub(crate) mod registry;

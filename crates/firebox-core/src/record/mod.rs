//! Saved state: the tree, what its tensors are for, and how it travels between ranks.

pub(crate) mod role;
pub(crate) mod tree;
pub(crate) mod wire;

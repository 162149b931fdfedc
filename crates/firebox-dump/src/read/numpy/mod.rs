//! NumPy's arrays, as `.npy` files and pickles describe them.

pub(super) mod array;
mod literal;
pub(super) mod npy;
pub(super) mod pickled;

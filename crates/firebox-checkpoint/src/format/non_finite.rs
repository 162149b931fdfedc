//! Which values in the user's state show that a run has broken down.

use firebox_core::{HostTensor, Role};

/// What a tensor must not come to hold.
#[derive(Clone, Copy, Debug)]
pub(super) enum Forbidden {
    NanOrInfinity,
    /// One spike of the loss leaves an infinity in Adam's second moment, and training goes on.
    Nan,
}

impl Forbidden {
    /// A tensor without a role that is not exported may well be an optimizer's.
    pub(super) fn in_tensor(role: Option<Role>, is_exported: bool) -> Self {
        match role {
            Some(Role::Optimizer) => Self::Nan,
            None if !is_exported => Self::Nan,
            _ => Self::NanOrInfinity,
        }
    }

    pub(super) fn is_in(self, tensor: &HostTensor) -> bool {
        const CHUNK_BYTES: usize = 1 << 14;
        let largest = match self {
            Self::NanOrInfinity => f64::MAX,
            Self::Nan => f64::INFINITY,
        };
        let mut numbers = Vec::new();
        tensor.dtype().is_float()
            && !tensor.bytes().chunks(CHUNK_BYTES).all(|chunk| {
                numbers.clear();
                tensor.dtype().decode(chunk, &mut numbers);
                numbers.iter().fold(true, |all, number| all & (number.abs() <= largest))
            })
    }
}

//! Tells a file's format from its first bytes.

use crate::safetensors;

/// Enough to reach the mark in the header of a tar archive.
pub(super) const HEAD_BYTES: usize = 262;
pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
pub(super) const UNKNOWN: &str =
    "it is not a safetensors, torch.save, pickle, .npy or .npz file with tensors";

/// The pickled number with which PyTorch's legacy container begins: from protocol 2 on, and before.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const LEGACY_DIGITS: &[u8] = b"L119547037146038801333356";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Safetensors {
        header_size: u64,
    },
    Npy,
    Zip,
    Tar,
    Legacy,
    Pickle,
    /// Protocols 0 and 1 have no mark, so only reading it all can tell.
    MaybePickle,
}

impl Format {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        let is_legacy = |at| head.get(at..).is_some_and(|rest| rest.starts_with(LEGACY_MAGIC));
        Some(match head {
            _ if head.starts_with(NPY_MAGIC) => Self::Npy,
            _ if head.starts_with(ZIP_MAGIC) => Self::Zip,
            _ if let Some(header_size) = safetensors::header_size(head) => {
                Self::Safetensors { header_size }
            }
            // After the protocol, and after the frame that protocol 4 added.
            _ if is_legacy(2) || is_legacy(11) || head.starts_with(LEGACY_DIGITS) => Self::Legacy,
            // A class, a mark, a list, a dict or a frame.
            [0x80, 2..=5, b'c' | b'(' | b']' | b'}' | 0x95, ..] => Self::Pickle,
            _ if head.get(257..262) == Some(b"ustar") => Self::Tar,
            [0x80 | b'c' | b'(' | b']' | b'}', ..] => Self::MaybePickle,
            _ => return None,
        })
    }

    /// Whether `head` is sure to begin a file of a known format.
    pub(super) fn is_known(head: &[u8]) -> bool {
        Self::of(head).is_some_and(|format| format != Self::MaybePickle)
    }
}

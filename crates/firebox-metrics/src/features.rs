//! Metrics that compare two sets of feature vectors as wholes.

mod fid;
mod hsic;
mod matrix_root;
mod mmd;

pub use self::fid::Fid;
pub use self::hsic::Hsic;
pub use self::mmd::Mmd;

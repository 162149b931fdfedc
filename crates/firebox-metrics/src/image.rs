//! Metrics of `(predictions, targets)` of shape `[N, C, H, W]`.

mod psnr;
mod ssim;
mod window;

pub use self::psnr::Psnr;
pub use self::ssim::{MsSsim, Ssim};

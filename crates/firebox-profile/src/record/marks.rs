//! What a user adds to the run that the thread is recording.

use std::fmt;
use std::rc::Rc;

use firebox_core::Backend;

use super::recorder::{Opener, Recorder, Role};

/// Times the work until the result is dropped, if this thread is recording a run.
///
/// If it is not, this costs a branch. Scopes may end in any order.
#[inline]
pub fn scope(name: &str) -> Scope {
    Scope(Recorder::current().map(|recorder| (recorder.open_for_user(name), recorder)))
}

/// An open [`scope`].
#[must_use = "the scope ends when this is dropped"]
pub struct Scope(Option<(Opener, Rc<Recorder>)>);

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        if let Some((opener, recorder)) = &self.0 {
            recorder.close(*opener);
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// Puts a tensor into the debug buffer, if this thread is recording a run.
///
/// If it is not, this costs a branch and `tensor` is not converted. The time that the copy takes
/// is recorded as the scope `copy tensor`. A tensor for which there is no room is dropped and counted.
///
/// Types on which ExecuTorch's Inspector would fail are widened: `bf16` and the 8-bit floats to
/// `f32`, and `u32` and `u64` to `i64`, or to `f64` if a value is too large for that.
#[inline]
pub fn log_tensor<B: Backend>(backend: &B, name: &str, tensor: impl Into<B::Tensor>) {
    log_as(Role::Intermediate, backend, name, tensor);
}

#[inline]
pub(crate) fn log_as<B: Backend>(
    role: Role,
    backend: &B,
    name: &str,
    tensor: impl Into<B::Tensor>,
) {
    if let Some(recorder) = Recorder::current() {
        recorder.log(role, backend, name, &tensor.into());
    }
}

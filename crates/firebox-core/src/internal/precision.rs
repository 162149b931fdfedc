//! The float type in which an adapter runs an optimizer.
//!
//! Burn loads an optimizer's state in one float type, a device's default, and gives no way to cast
//! it afterwards. State of any other type would not fit its parameter after a resume. So a parameter
//! that is narrower than that type takes each step in it, from the first on.

use crate::DType;

/// The type in which the optimizer steps a `parameter`, if Burn loads state as `loaded_as`.
pub fn step_dtype(parameter: DType, loaded_as: DType) -> DType {
    if loaded_as.size() > parameter.size() { loaded_as } else { parameter }
}

/// Why the state of `path` cannot be resumed, and what to do about it.
pub fn cannot_load(path: &str, state: DType, loaded_as: DType) -> String {
    format!(
        "the optimizer's state for `{path}` is {state}, but Burn can load it only as {loaded_as}: \
         make {state} the default float type of Burn's default device before the resume"
    )
}

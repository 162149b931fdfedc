//! A data-only reader of Python's pickles, of every protocol.
//!
//! It imports and calls nothing: a call is recorded as data, for the caller to recognise or not.
//! Objects live in one list and refer to each other by position, so shared and cyclic data cost
//! nothing extra, and nothing here recurses. Of a long string, such as the data of an array, only
//! its place in the file is kept.

mod calls;
mod input;
pub(super) mod machine;
pub(super) mod object;

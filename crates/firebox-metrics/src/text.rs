//! Metrics of language models and of their text. Text is split on whitespace and otherwise untouched.

mod bleu;
mod error_rate;
mod perplexity;
mod rouge;
mod words;

pub use self::bleu::{Bleu, Smoothing};
pub use self::error_rate::{Cer, Wer};
pub use self::perplexity::Perplexity;
pub use self::rouge::{RougeL, RougeN};

//! Streams over files that are larger than memory.
//!
//! A stream is a tree of stages that pull items from each other, with corpora as its leaves. Every
//! rank runs the whole tree and takes its slice of each batch, so ranks cannot change the order.
//! Workers only do pure work whose results are put back in order, so they cannot either.
//!
//! Each item carries the [`Cursor`](cursor::Cursor) from which the stream would go on after it.
//! A checkpoint keeps that of the latest batch that the engine has taken, however far the stages
//! have read ahead. `docs/streams.md` specifies what is stored, and the order, which saved runs
//! depend on.

mod corpus;
mod cursor;
mod data_stream;
mod files;
mod loader;
mod monitor;
mod run;
mod stage;
mod stages;
mod state;
mod tokenizer;

pub use corpus::{Corpus, Document};
pub use data_stream::DataStream;
pub use loader::StreamLoader;
pub use monitor::StreamMonitor;
pub use stages::pack::Packed;
pub use tokenizer::Tokenizer;

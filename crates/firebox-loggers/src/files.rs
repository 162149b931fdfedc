//! The loggers that write files.
//!
//! Each is a `FileLog` of one `Format`. That buffers records and hands them to a `Writer`, which
//! decides where they may go, by the folder's id and by the `Ledger` of who wrote which part.

mod csv;
mod disk;
mod file_log;
mod folder;
mod folder_id;
mod format;
mod json_lines;
mod ledger;
mod tensorboard;
#[cfg(feature = "wandb")]
mod wandb;
mod writer;
mod yaml;

pub use self::csv::CsvLogger;
pub use self::folder::{RunFolder, Version};
pub use self::json_lines::JsonLinesLogger;
pub use self::tensorboard::TensorBoardLogger;
#[cfg(feature = "wandb")]
pub use self::wandb::WandbLogger;

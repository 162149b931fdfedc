//! What a collection can ask of firebox's own loggers, beyond the public [`Logger`] trait.

use std::any::Any;
use std::path::PathBuf;

use crate::run_context::RunContext;
use crate::{CsvLogger, JsonLinesLogger, Logger, MemoryLogger, TensorBoardLogger};

/// The context of a logger that sees to it by itself that it harms no other run's record.
pub(crate) fn run_context(logger: &mut dyn Logger) -> Option<&mut RunContext> {
    let logger: &mut dyn Any = logger;
    #[cfg(feature = "mlflow")]
    if logger.is::<crate::MlflowLogger>() {
        return logger.downcast_mut().map(crate::MlflowLogger::run_context);
    }
    #[cfg(feature = "wandb")]
    if logger.is::<crate::WandbLogger>() {
        return logger.downcast_mut().map(crate::WandbLogger::run_context);
    }
    if logger.is::<CsvLogger>() {
        logger.downcast_mut().map(CsvLogger::run_context)
    } else if logger.is::<JsonLinesLogger>() {
        logger.downcast_mut().map(JsonLinesLogger::run_context)
    } else {
        logger.downcast_mut().map(TensorBoardLogger::run_context)
    }
}

/// Whether a fork may load the logger. A user's own might take the original's log back.
pub(crate) fn can_fork(logger: &mut dyn Logger) -> bool {
    run_context(logger).is_some() || (logger as &mut dyn Any).is::<MemoryLogger>()
}

/// Where a logger writes that `firebox runs` can read, once it has claimed that folder.
pub(crate) fn folder(logger: &mut dyn Any) -> Option<PathBuf> {
    let csv = logger.downcast_ref().map(CsvLogger::folder);
    let json_lines = logger.downcast_ref().map(JsonLinesLogger::folder);
    csv.or(json_lines).or(logger.downcast_ref().map(TensorBoardLogger::folder))?.path()
}

//! What a collection can ask of firebox's own loggers, beyond the public [`Logger`] trait.

use std::any::Any;
use std::path::PathBuf;

use crate::run_context::RunContext;
use crate::{CsvLogger, JsonLinesLogger, Logger, MemoryLogger, TensorBoardLogger};

/// The run context of a logger that writes files or to MLflow, by which it keeps out of other runs' logs.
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

/// Whether a fork may load the logger. A user's own might rewind the original's log.
pub(crate) fn can_fork(logger: &mut dyn Logger) -> bool {
    run_context(logger).is_some() || (logger as &mut dyn Any).is::<MemoryLogger>()
}

/// Whether loading an earlier state removes the later rows. MLflow cannot, and a user's own may not.
pub(crate) fn can_remove_rows(logger: &mut dyn Logger) -> bool {
    #[cfg(feature = "mlflow")]
    if (&*logger as &dyn Any).is::<crate::MlflowLogger>() {
        return false;
    }
    can_fork(logger)
}

/// The folder of a logger whose files `firebox runs` can read, once it has claimed one.
pub(crate) fn folder(logger: &mut dyn Any) -> Option<PathBuf> {
    let csv = logger.downcast_ref().map(CsvLogger::folder);
    let json_lines = logger.downcast_ref().map(JsonLinesLogger::folder);
    csv.or(json_lines).or(logger.downcast_ref().map(TensorBoardLogger::folder))?.path()
}

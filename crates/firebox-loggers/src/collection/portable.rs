//! A collection of built-in loggers as plain data.

use std::any::Any;

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shared::Phase;
use super::{Loggers, LoggersBuilder};
use crate::aggregation::{PendingStep, Rules};
use crate::{Logger, Member};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Portable<L> {
    format: u32,
    loggers: Vec<L>,
    backlog_limit: usize,
    aggregations: Rules,
    pending: Option<PendingStep>,
}

macro_rules! built_in {
    ($($(#[$gate:meta])? $variant:ident($type:ident) = $tag:literal,)*) => {
        #[derive(Serialize)]
        enum Borrowed<'a> {
            $($(#[$gate])? #[serde(rename = $tag)] $variant(&'a crate::$type),)*
        }

        #[derive(Deserialize)]
        enum Owned {
            $($(#[$gate])? #[serde(rename = $tag)] $variant(Box<crate::$type>),)*
        }

        fn borrow(logger: &dyn Any) -> Option<Borrowed<'_>> {
            $($(#[$gate])? if let Some(logger) = logger.downcast_ref() {
                return Some(Borrowed::$variant(logger));
            })*
            None
        }

        fn erase(logger: Owned) -> Box<dyn Logger> {
            match logger {
                $($(#[$gate])? Owned::$variant(logger) => logger,)*
            }
        }
    };
}

built_in! {
    Csv(CsvLogger) = "csv",
    JsonLines(JsonLinesLogger) = "jsonl",
    TensorBoard(TensorBoardLogger) = "tensorboard",
    Tracing(TracingLogger) = "tracing",
    Memory(MemoryLogger) = "memory",
    #[cfg(feature = "mlflow")]
    Mlflow(MlflowLogger) = "mlflow",
    #[cfg(feature = "wandb")]
    Wandb(WandbLogger) = "wandb",
}

struct BuiltIn<'a>(&'a Member);

impl Serialize for BuiltIn<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.with_any(|logger| match borrow(logger) {
            Some(logger) => logger.serialize(serializer),
            None => Err(S::Error::custom(format_args!(
                "only built-in loggers can be serialised, and `{}` is not one",
                self.0.kind()
            ))),
        })
    }
}

/// Flushes, then writes the settings, the claimed folders and runs, and the row that is being
/// aggregated. Credentials are left out.
impl Serialize for Loggers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // What a logger cannot write stays with the original, whose `finalize` reports it.
        let _ = self.flush();
        let state = self.shared.state();
        let portable = Portable {
            format: FORMAT,
            loggers: self.iter().map(BuiltIn).collect(),
            backlog_limit: self.shared.backlog_limit,
            aggregations: state.rules.clone(),
            pending: state.pending.clone(),
        };
        portable.serialize(serializer)
    }
}

/// The copy is independent of the original, and touches no log until it is used.
impl<'de> Deserialize<'de> for Loggers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Portable { format, loggers, backlog_limit, aggregations, pending } =
            Portable::deserialize(deserializer)?;
        if format != FORMAT {
            return Err(D::Error::custom(format!("loggers of format {format}, not {FORMAT}")));
        }
        let loggers = loggers.into_iter().map(erase).collect();
        let copy = LoggersBuilder { loggers, backlog_limit }.build();
        let mut state = copy.shared.state();
        state.phase = Phase::Adopted { is_finished: false };
        (state.rules, state.pending) = (aggregations, pending);
        drop(state);
        Ok(copy)
    }
}

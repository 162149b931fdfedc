//! The training engine for Burn. You write one step; firebox runs the loop.
//!
//! An [`Engine`] calls your step with each batch and fires [`events`] around it. Everything else
//! attaches to those. This one needs no tensor library, and so runs on the [`Host`] backend:
//!
//! ```
//! use firebox::metrics::Mean;
//! use firebox::{Host, prelude::*};
//!
//! let mut engine = Engine::new(Host::new(), 0.0, |cx, target: &f64| {
//!     let error = *cx.user - target;
//!     *cx.user -= 0.5 * error;
//!     Ok(error * error)
//! });
//! engine.attach(Measure::per_epoch("loss", Mean::new(), |loss: &f64| *loss))?;
//! engine.attach(EarlyStopping::minimize("loss").patience(2))?;
//! assert_eq!(engine.run([3.0; 20], Limit::epochs(100))?, Outcome::Terminated);
//! assert_eq!(*engine.user(), 3.0);
//! # Ok::<(), firebox::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | train a Burn module | `burn::BurnModel`, [`Learner`] and [`fit::Fit`] |
//! | write the step yourself | [`handlers::trainer`] |
//! | start from another's weights | [`pretrained`] |
//! | feed it | [`Loader`], [`data`] and [`Data`] |
//! | make it fast on a CPU | `kernels` |
//! | measure it | [`metrics`], [`handlers::Measure`] and [`handlers::Validate`] |
//! | log | [`loggers`] and [`handlers::Log`] |
//! | save and resume | [`handlers::Checkpoint`] and [`Persist`] |
//! | use several processes | [`dist`] and [`Engine::with_communicator`] |
//! | find where two runs diverge | [`handlers::Journal`] and [`dump`] |
//! | see where the time goes | [`profile`] and [`handlers::Profile`] |
//!
//! The features `flex` (default), `ndarray`, `wgpu` and `cuda` bring the modules `burn` and
//! `kernels` for Burn 0.22. `burn021-ndarray` and `burn021-wgpu` bring `burn021` for Burn 0.21. `mpi` connects ranks,
//! and `mlflow` and `wandb` add those loggers.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

#[cfg(doctest)]
mod manual;

#[cfg(feature = "burn")]
#[doc(inline)]
pub use firebox_burn as burn;
#[cfg(feature = "burn021")]
#[doc(inline)]
pub use firebox_burn021 as burn021;
pub use firebox_core::{
    Backend, BoxError, Context, DType, Distance, Element, Error, Host, HostTensor, Model, Persist,
    Plain, Record, Result, Role, Tensor, TensorOf, Tensors, Value, Weights, bail, ensure, operands,
    persist_fields,
};
pub use firebox_data::{Dataset, Loader};
pub use firebox_engine::{
    Attachment, Counters, Cx, Data, Engine, Handle, IntoData, Limit, Metrics, Outcome, Position,
    Reading, Refusal, Restored, Snapshot, Source, Stage, Start, State, Stream,
};
#[cfg(feature = "burn")]
#[doc(inline)]
pub use firebox_kernels as kernels;
pub use firebox_learner::{Group, Learner, MixedPrecision, Schedule, schedule};

#[doc(inline)]
pub use {
    firebox_checkpoint as checkpoint, firebox_dist as dist, firebox_dump as dump,
    firebox_events as events, firebox_fit as fit, firebox_handlers as handlers,
    firebox_loggers as loggers, firebox_metrics as metrics, firebox_pretrained as pretrained,
    firebox_profile as profile,
};

/// Data for real jobs.
pub mod data {
    pub use firebox_data::{
        Corpus, DataStream, Document, Draw, Labels, Packed, Split, StreamLoader, StreamMonitor,
        Subset, Table, TableFormat, Tokenizer,
    };
}

/// What most training programs need. No name in it is also in Burn's prelude.
// Listed by name: each addition lands in users' programs, where it may clash with another glob.
pub mod prelude {
    pub use firebox_core::{
        Context as _, Model as _, Persist, Plain, Weights as _, persist_fields,
    };
    pub use firebox_data::Loader;
    pub use firebox_engine::{Data, Engine, Limit, Outcome};
    pub use firebox_events::builtin::{
        COMPLETED, DATA_EXHAUSTED, EPOCH_COMPLETED, EPOCH_STARTED, ERROR, GET_BATCH_COMPLETED,
        GET_BATCH_STARTED, INTERRUPT, ITERATION_COMPLETED, ITERATION_STARTED, SNAPSHOT_STARTED,
        STARTED, TERMINATE, TERMINATE_EPOCH, UPDATE_COMPLETED,
    };
    pub use firebox_fit::Fit;
    pub use firebox_handlers::{
        Checkpoint, Dump, EarlyStopping, EpochOutputs, HistogramMonitor, Journal,
        LearningRateMonitor, Log, Measure, NonFinite, NormMonitor, Optimize, Outputs, Profile,
        Progress, RateCurve, RateFinder, ReduceOnPlateau, ResourceMonitor, Scheduled, StopOnNan,
        Supervised, ThroughputMonitor, TimeLimit, Timer, VALIDATION_COMPLETED, VALIDATION_STARTED,
        Validate, supervised_evaluator, supervised_trainer, trainer,
    };
    pub use firebox_learner::{Group, Learner, MixedPrecision, Schedule, schedule};
    pub use firebox_pretrained::Pretrained;
}

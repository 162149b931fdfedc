//! The training engine for Burn. You write one step; firebox runs the loop.

#[cfg(feature = "burn")]
#[doc(inline)]
pub use firebox_burn as burn;
#[cfg(feature = "burn021")]
#[doc(inline)]
pub use firebox_burn021 as burn021;
pub use firebox_core::{
    Backend, BoxError, Context, DType, Distance, Element, Error, Host, HostTensor, Model, Persist,
    Plain, Record, Result, Tensor, TensorOf, Tensors, Value, Weights, bail, ensure, operands,
    persist_fields,
};
pub use firebox_data::{Dataset, Loader};
pub use firebox_engine::{
    Attachment, Counters, Cx, Data, Engine, Handle, IntoData, Limit, Metrics, Outcome, Position,
    Reading, Refusal, Saved, Snapshot, Source, Stage, Start, State, Stream,
};
pub use firebox_learner::{Learner, Schedule, schedule};

#[doc(inline)]
pub use {
    firebox_checkpoint as checkpoint, firebox_dist as dist, firebox_dump as dump,
    firebox_events as events, firebox_handlers as handlers, firebox_loggers as loggers,
    firebox_metrics as metrics, firebox_profile as profile,
};

/// What most training programs need. No name in it is also in Burn's prelude.
pub mod prelude {
    pub use firebox_core::{
        Context as _, Model as _, Persist, Plain, Weights as _, persist_fields,
    };
    pub use firebox_data::Loader;
    pub use firebox_engine::{Data, Engine, Limit, Outcome};
    pub use firebox_events::builtin::*;
    pub use firebox_handlers::*;
    pub use firebox_learner::{Learner, Schedule, schedule};
}

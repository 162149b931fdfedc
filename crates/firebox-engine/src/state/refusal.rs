/// Why a run did not begin. [`Error::find`](firebox_core::Error::find) gets it from an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The data says that it has no batch.
    #[error("the data has no batch")]
    EmptyData,
    /// No epoch length is given, and there is no data to take it from.
    #[error("with no data to take it from, an epoch length is needed: use `Limit::epoch_length`")]
    MissingEpochLength,
    /// Counters were loaded that have no limit to go on to.
    #[error("counters need a limit of epochs or iterations, or the next run would start over")]
    MissingLimit,
    /// A limit or the epoch length is zero.
    #[error("a limit and an epoch length must be 1 or more, not 0")]
    Zero,
    /// The run was limited by one of epochs, iterations and updates, and now by another.
    #[error("a run cannot switch between limits of epochs, iterations and updates; reset it first")]
    LimitKindChanged,
    /// The run is already past the new limit.
    #[error("the limit is {limit}, but the run has already reached {counter} {reached}")]
    #[non_exhaustive]
    LimitBehindState {
        /// The new limit.
        limit: u64,
        /// The value of the counter that it limits.
        reached: u64,
        /// `"epoch"`, `"iteration"` or `"update"`.
        counter: &'static str,
    },
    /// The run goes on with another epoch length.
    #[error("the run's epochs have {held} iterations, so it cannot go on with {given}")]
    #[non_exhaustive]
    EpochLengthMismatch {
        /// The run's epoch length.
        held: u64,
        /// The new one.
        given: u64,
    },
}

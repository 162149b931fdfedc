use std::fmt;

use firebox_core::Error;

/// Why a metric refused its settings or a batch, or has no value.
///
/// It travels inside an [`Error`]; get it back with [`Error::find`], or ask [`ErrorKind::of`].
///
/// ```
/// use firebox_core::Host;
/// use firebox_metrics::{ErrorKind, Mae, Meter, MetricError};
///
/// let mut mae = Meter::new(Host::new(), Mae::new())?;
/// let error = mae.update((vec![1.0, 2.0], vec![1.0])).unwrap_err();
/// assert_eq!(error.to_string(), "mae: predictions of shape [2] do not fit targets of shape [1]");
/// assert_eq!(error.find::<MetricError>().unwrap().kind(), ErrorKind::ShapeMismatch);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetricError {
    metric: Option<String>,
    kind: ErrorKind,
    detail: String,
}

impl MetricError {
    /// The kind of fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The metric's name, which a [`Meter`](crate::Meter) adds to every error that passes it.
    pub fn metric(&self) -> Option<&str> {
        self.metric.as_deref()
    }
}

impl fmt::Display for MetricError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.metric {
            Some(metric) => write!(f, "{metric}: {}", self.detail),
            None => f.write_str(&self.detail),
        }
    }
}

impl std::error::Error for MetricError {}

/// The kinds of [`MetricError`]. They print in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting makes no sense, or differs from that of a state to merge or load.
    InvalidParam,
    /// No sample was counted.
    Empty,
    /// The shapes, lengths or kinds of the inputs do not fit. Nothing is ever broadcast.
    ShapeMismatch,
    /// A prediction or target is NaN or infinite.
    NonFinite,
    /// A label is not one of the classes, or a relevance is negative.
    LabelOutOfRange,
    /// A probability is outside `[0, 1]`, or a weight or a box's side is negative.
    ValueOutOfRange,
    /// The samples are valid but have no value, like the correlation with a constant.
    Undefined,
}

impl ErrorKind {
    /// The kind of the [`MetricError`] inside `error`, if it has one.
    pub fn of(error: &Error) -> Option<Self> {
        error.find::<MetricError>().map(MetricError::kind)
    }

    /// An error of this kind, for a metric to return.
    pub fn because(self, detail: impl fmt::Display) -> Error {
        Error::new(MetricError { metric: None, kind: self, detail: detail.to_string() })
    }

    /// Whether the input was fine and there is merely no value: `Empty` or `Undefined`.
    pub fn is_missing_value(self) -> bool {
        matches!(self, Self::Empty | Self::Undefined)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InvalidParam => "invalid_param",
            Self::Empty => "empty",
            Self::ShapeMismatch => "shape_mismatch",
            Self::NonFinite => "non_finite",
            Self::LabelOutOfRange => "label_out_of_range",
            Self::ValueOutOfRange => "value_out_of_range",
            Self::Undefined => "undefined",
        })
    }
}

/// Puts a metric's name on an error that came out of it.
pub(crate) fn blame(metric: &str, error: Error) -> Error {
    match error.find::<MetricError>() {
        Some(&MetricError { metric: None, kind, .. }) => {
            Error::new(MetricError { metric: Some(metric.into()), kind, detail: error.to_string() })
        }
        _ => error.context(metric),
    }
}

/// Says in which part of a batch an error is, and keeps its kind.
pub(crate) fn within(part: impl fmt::Display, error: Error) -> Error {
    match ErrorKind::of(&error) {
        Some(kind) => kind.because(format_args!("{part}: {error}")),
        None => error.context(part),
    }
}

/// Returns an error of the given kind unless a condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ErrorKind::$kind.because(format_args!($($detail)+)));
        }
    };
}

pub(crate) use require;

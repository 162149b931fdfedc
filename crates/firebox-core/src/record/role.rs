use serde::{Deserialize, Serialize};

/// What a saved tensor is for. It decides what a checkpoint exports, and where it looks for NaNs.
///
/// ```
/// use firebox_core::{Record, Role};
///
/// let model = (Record::new().with_role(Role::Weight))
///     .with_tensors([("scale".into(), 2.0.into()), ("seen".into(), 7i64.into())])
///     .with_role_of("seen", Role::Buffer);
/// assert_eq!(model.role_of("scale"), Some(Role::Weight));
/// assert_eq!(model.role_of("seen"), Some(Role::Buffer));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A parameter of a model. A record with this role is a model, and is exported whole.
    Weight,
    /// A parameter that takes no gradient now.
    FrozenWeight,
    /// A tensor of a model that is not a parameter, such as BatchNorm's statistics.
    Buffer,
    /// A moving average of the weights of the same names, in the model beside this record.
    Average,
    /// An optimizer's state. It may hold an infinity while the weights are sound.
    Optimizer,
    /// A gradient that has not been applied yet.
    Gradient,
}

use firebox_core::internal::scope;
use firebox_core::{Model, Result, Tensor, TensorOf, Weights};
use firebox_engine::Engine;
use firebox_learner::Learner;

use crate::trainer;

/// The output of a step of [`supervised_trainer`] or [`supervised_evaluator`], still on the device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Supervised<T> {
    /// The batch's mean loss, never scaled for accumulation.
    pub loss: T,
    /// What the model gave.
    pub prediction: T,
    /// What it should have given.
    pub target: T,
}

impl<T: Tensor> Supervised<T> {
    /// The prediction and the target, as most metrics take them.
    pub fn pair(&self) -> (T, T) {
        (self.prediction.clone(), self.target.clone())
    }

    /// The loss and the number of samples that it is the mean of, as an average takes them.
    pub fn weighted_loss(&self) -> (T, usize) {
        (self.loss.clone(), samples(&self.target))
    }
}

fn samples(target: &impl Tensor) -> usize {
    target.shape().first().copied().unwrap_or(1)
}

type SupervisedEngine<'e, W, U, T> =
    Engine<'e, <W as Weights>::Backend, U, T, Supervised<TensorOf<W>>>;

/// A [`trainer`] whose step optimizes the loss of `forward`, which returns the loss, the prediction
/// and the target. If the data does not tell a batch's size, the target's first dimension does.
///
/// ```
/// use firebox_core::Host;
/// use firebox_core::testing::{Line, LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::supervised_trainer;
/// use firebox_learner::Learner;
///
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
/// let mut trainer = supervised_trainer(learner, |line: &Line, &(x, y): &(f64, f64)| {
///     (line.loss(&[(x, y)]), line.forward(x), y)
/// })?;
/// trainer.run([(0.0, 1.0), (1.0, 3.0)], Limit::epochs(100))?;
/// assert!(trainer.output().unwrap().loss.to_scalar()? < 1e-6);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn supervised_trainer<'e, M, T, P, Y>(
    learner: Learner<M>,
    forward: impl Fn(&M::Module, &T) -> (M::Loss, P, Y) + 'e,
) -> Result<SupervisedEngine<'e, M, Learner<M>, T>>
where
    M: Model + 'static,
    P: Into<TensorOf<M>>,
    Y: Into<TensorOf<M>>,
{
    trainer(learner, move |cx, batch| {
        let (loss, prediction, target) = {
            let _scope = scope::enter(scope::FORWARD);
            forward(cx.user.module(), batch)
        };
        let (prediction, target): (_, TensorOf<M>) = (prediction.into(), target.into());
        if cx.batch_size().is_none() {
            cx.user.set_batch_weight(samples(&target));
        }
        Ok(Supervised { loss: cx.user.optimize(loss)?, prediction, target })
    })
}

/// An engine that runs `forward` on an evaluation copy, such as [`Learner::eval`] gives. `forward`
/// returns the loss, the prediction and the target.
///
/// ```
/// use firebox_core::Host;
/// use firebox_core::testing::{Line, LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::{Measure, Supervised, supervised_evaluator};
/// use firebox_metrics::Mae;
///
/// let model = LineModel::new(Host::new(), 2.0, 0.0);
/// let mut evaluator = supervised_evaluator(model, |line: &Line, &(x, y): &(f64, f64)| {
///     (line.loss(&[(x, y)]).value(), line.forward(x), y)
/// });
/// evaluator.attach(Measure::per_epoch("error", Mae::new(), Supervised::pair))?;
/// evaluator.run([(0.0, 1.0), (1.0, 5.0)], Limit::epochs(1))?;
/// assert_eq!(evaluator.state().metrics().scalar("error"), Some(2.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn supervised_evaluator<'e, W, T, L, P, Y>(
    weights: W,
    forward: impl Fn(&W::Module, &T) -> (L, P, Y) + 'e,
) -> SupervisedEngine<'e, W, W, T>
where
    W: Weights,
    L: Into<TensorOf<W>>,
    P: Into<TensorOf<W>>,
    Y: Into<TensorOf<W>>,
{
    Engine::new(weights.backend().clone(), weights, move |cx, batch| {
        let _scope = scope::enter(scope::FORWARD);
        let (loss, prediction, target) = forward(cx.user.module(), batch);
        Ok(Supervised { loss: loss.into(), prediction: prediction.into(), target: target.into() })
    })
}

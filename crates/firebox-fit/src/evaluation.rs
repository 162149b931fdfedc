use std::rc::Rc;

use firebox_core::{Model, Result, TensorOf, Weights};
use firebox_handlers::{Measure, Supervised, supervised_evaluator};
use firebox_metrics::{Mean, Metric};

use crate::Stepping;

type Evaluator<M, V> = Stepping<M, <M as Model>::Eval, V>;
type Step<M, V> =
    dyn Fn(&<<M as Model>::Eval as Weights>::Module, &V) -> (TensorOf<M>, TensorOf<M>, TensorOf<M>);
type Attach<M, V> = Box<dyn Fn(&mut Evaluator<M, V>) -> Result<()>>;

/// The step and the metrics that the validation and the test share.
pub(crate) struct Evaluation<M: Model, V> {
    step: Rc<Step<M, V>>,
    measures: Vec<(String, Attach<M, V>)>,
}

impl<M: Model + 'static, V: 'static> Evaluation<M, V> {
    pub(crate) fn new(step: Rc<Step<M, V>>) -> Self {
        Self { step, measures: Vec::new() }
    }

    pub(crate) fn add(&mut self, name: &str, metric: impl Metric + 'static) {
        let key = name.to_owned();
        let attach: Attach<M, V> = Box::new(move |evaluator| {
            evaluator.attach(Measure::per_epoch(&key, metric.clone(), Supervised::pair)).map(drop)
        });
        self.measures.push((name.into(), attach));
    }

    /// Of the loss and the metrics.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        ["loss"].into_iter().chain(self.measures.iter().map(|(name, _)| name.as_str()))
    }

    pub(crate) fn evaluator(&self, model: M::Eval) -> Result<Evaluator<M, V>> {
        let step = self.step.clone();
        let mut evaluator = supervised_evaluator(model, move |module, batch| step(module, batch));
        evaluator.attach(Measure::per_epoch("loss", Mean::new(), Supervised::weighted_loss))?;
        self.measures.iter().try_for_each(|(_, attach)| attach(&mut evaluator))?;
        Ok(evaluator)
    }
}

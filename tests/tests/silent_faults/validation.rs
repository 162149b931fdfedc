use firebox::dist::Communicator;
use firebox::metrics::{Mae, Mean};
use firebox::prelude::*;
use firebox::{Host, HostTensor, Result};
use firebox_core::testing::{Line, LineModel};
use firebox_tests::warnings;

/// On each rank, the mean of a validation on `items`, and the items that it saw there.
fn validate(
    ranks: usize,
    items: &[f64],
    batch: usize,
    cap: Option<u64>,
) -> Result<Vec<(f64, Vec<f64>)>> {
    Communicator::run_threads(ranks, |ranks| {
        let mut evaluator = Engine::new(Host::new(), Vec::new(), |cx, batch: &Vec<f64>| {
            cx.user.extend(batch.iter().copied());
            Ok((batch.iter().sum::<f64>() / batch.len() as f64, batch.len() as f64))
        });
        evaluator.attach(Measure::per_epoch("mean", Mean::new(), |out: &(f64, f64)| *out))?;
        let validate = Validate::new(evaluator, Loader::new(items.to_vec(), batch), |_| Vec::new());
        let mut trainer = Engine::new(Host::new(), (), |_, _: &u8| Ok(())).with_communicator(ranks);
        let handle = trainer.attach(cap.into_iter().fold(validate, Validate::batches))?;
        trainer.run([0], Limit::epochs(2))?;
        let seen = trainer.attachment(handle).unwrap().evaluator().user().clone();
        Ok((trainer.state().metrics().scalar("val/mean").unwrap_or(f64::NAN), seen))
    })
}

#[test]
fn a_cap_does_not_make_a_rank_start_its_share_again() {
    let on_ranks = validate(2, &[0.0, 9.0, 0.0], 2, Some(2)).unwrap();
    assert_eq!(on_ranks, [(3.0, vec![0.0, 0.0]), (3.0, vec![9.0])]);
}

#[test]
fn each_item_is_seen_at_most_once_with_any_cap_on_any_ranks() {
    let items = [1.0, 2.0, 3.0, 4.0, 5.0];
    for (ranks, batch, cap) in (0..36).map(|n| (1 + n % 3, 1 + n / 3 % 3, [1, 2, 3, 9][n / 9])) {
        let on_ranks = validate(ranks, &items, batch, Some(cap as u64)).unwrap();
        let mut seen = Vec::from_iter(on_ranks.into_iter().flat_map(|(_, seen)| seen));
        seen.sort_by(f64::total_cmp);
        assert_eq!(seen, items[..items.len().min(batch * cap)], "{ranks} ranks, {cap} of {batch}");
    }
}

#[test]
fn data_without_any_item_is_an_error_on_any_ranks() {
    for (ranks, cap) in [(1, None), (2, None), (1, Some(3)), (3, Some(3))] {
        let error = validate(ranks, &[], 2, cap).unwrap_err().to_string();
        assert!(error.contains("is empty") || error.contains("has no batch"), "{error}");
    }
    assert_eq!(validate(2, &[4.0], 2, None).unwrap(), [(4.0, vec![4.0]), (4.0, vec![])]);
}

#[test]
fn a_goal_that_is_near_a_validations_metric_is_warned_of() {
    let step = |line: &Line, points: &Vec<(f64, f64)>| {
        (line.loss(points), HostTensor::vector(vec![0.0]), HostTensor::vector(vec![1.0]))
    };
    for (goal, is_warned) in
        [("val/eror", true), ("error", true), ("val/error", false), ("lr", false)]
    {
        let (folder, points) = (tempfile::tempdir().unwrap(), || vec![vec![(1.0, 2.0)]]);
        let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
        let fit = Fit::new(learner, step, folder.path()).metric("error", Mae::new());
        let fit = fit.validate(points()).minimize(goal).without("progress");
        let (_, said) = warnings::during(|| fit.run(points(), Limit::epochs(1)));
        let hint = "is not in the validation; did you mean `val/error`";
        assert_eq!(said.iter().any(|it| it.contains(hint)), is_warned, "{goal}: {said:?}");
    }
}

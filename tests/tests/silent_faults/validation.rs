use firebox::dist::Communicator;
use firebox::metrics::Mean;
use firebox::prelude::*;
use firebox::{Host, Result};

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

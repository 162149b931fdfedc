//! What one rank finds out stops them all at the same iteration.

use firebox::events::ITERATION_COMPLETED;
use firebox::handlers::EarlyStopping;
use firebox::{Limit, Outcome};

use crate::launch::passes;
use crate::line::{assert_same_on_all, loader, plain};

#[test]
fn early_stopping_goes_by_rank_zero_where_the_ranks_values_differ() {
    passes(&[3], |ours| {
        let mut trainer = plain(&ours)?.with(EarlyStopping::minimize("loss").patience(2))?;
        let best_epoch = [3, 1, 50][ours.rank()];
        trainer.on(ITERATION_COMPLETED, move |cx| {
            cx.set_metric("loss", cx.epoch().abs_diff(best_epoch) as f64);
            Ok(())
        })?;
        assert_eq!(trainer.run(loader(6, 3), Limit::epochs(20))?, Outcome::Terminated);
        assert_eq!(trainer.state().epoch(), 5);
        assert_same_on_all(&ours, trainer.termination_reason());
        Ok(())
    });
}

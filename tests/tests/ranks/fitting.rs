//! `Fit`, groups and skipped updates.

use firebox::dist::Communicator;
use firebox::fit::{Fit, Fitted};
use firebox::metrics::Mae;
use firebox::{Group, HostTensor, Limit, Loader, Result};
use firebox_core::testing::{Line, LineModel};

use crate::launch::{passes, passes_in_folder};
use crate::line::{assert_close, assert_same_on_all, fit, learner, line, loader, points};

type Batch = Vec<(f64, f64)>;

fn fitted(ranks: &Communicator, folder: &std::path::Path) -> Result<Fitted<LineModel, Batch>> {
    let step = |line: &Line, points: &Batch| {
        let (guesses, truths) = points.iter().map(|&(x, y)| (line.forward(x), y)).unzip();
        (line.loss(points), HostTensor::vector(guesses), HostTensor::vector(truths))
    };
    let learner = learner(ranks).accumulate(2).group(Group::new("body", "slope").frozen(..3))?;
    // The training moves away from this level, so the best model is not the last.
    let low = Loader::new(vec![(0.0, 1.0); 5], 4);
    let fit = Fit::new(learner, step, folder).ranks(ranks.clone()).metric("error", Mae::new());
    fit.validate(low).validate_every(2).run(loader(21, 4), Limit::updates(12))
}

#[test]
fn every_rank_gets_the_best_model_its_test_and_all_predictions() {
    passes_in_folder(&[2, 3], |ours, folder| {
        let alone = tempfile::tempdir()?;
        let [ours, alone] = [fitted(&ours, folder)?, fitted(&Communicator::lone(), alone.path())?]
            .map(|best| {
                assert_ne!(best.module(), best.engine().user().module());
                let items = Loader::new(points(10), 4).shuffle();
                let predict = |line: &Line, batch: &Batch| {
                    Vec::from_iter(batch.iter().map(|p| line.forward(p.0) + p.1))
                };
                let rows = best
                    .predict(&items, |line, batch| HostTensor::vector(predict(line, batch)))
                    .unwrap();
                let error = best.test(items).unwrap().scalar("error");
                Vec::from_iter(rows.iter().flat_map(HostTensor::to_f64s).chain(error))
            });
        assert_eq!(ours.len(), 11);
        assert_close(&ours, &alone);
        Ok(())
    });
}

#[test]
fn a_nan_on_one_rank_has_all_skip_that_update() {
    passes(&[2, 3], |ours| {
        let mut data = points(12);
        data[7].1 = f64::NAN;
        let run = |ranks: &Communicator| {
            let mut trainer = fit(ranks, learner(ranks).skip_non_finite(1))?;
            trainer.run(Loader::new(data.clone(), 4), Limit::updates(5))?;
            assert_eq!(
                (trainer.state().iteration(), trainer.user().skipped_updates()),
                (7, Some(2))
            );
            Ok::<_, firebox::Error>(line(&trainer))
        };
        let together = run(&ours)?;
        assert_same_on_all(&ours, together);
        assert_close(&together, &run(&Communicator::lone())?);
        Ok(())
    });
}

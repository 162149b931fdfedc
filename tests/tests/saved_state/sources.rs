//! Sources with state of their own, and streams that know their pass.

use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{IntoData, Position, Result, Source};

use crate::support::{assert_fails, diary, failing_at};

/// Each number follows from the one before, and not from the position.
struct Collatz(u64);

impl Source<u64> for Collatz {
    fn open(&mut self, position: &Position) -> Result<()> {
        if position.taken == 0 {
            self.0 = 27 + position.rank as u64;
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<u64>> {
        self.0 = if self.0.is_multiple_of(2) { self.0 / 2 } else { 3 * self.0 + 1 };
        Ok(Some(self.0))
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.0)
    }
}

/// Requires the same batches from runs that fail at each iteration, and returns those of two ranks.
fn check_resumes(data: fn() -> Data<'static, u64>) -> Vec<Vec<u64>> {
    let on_two_ranks = |run: &tempfile::TempDir, stop| {
        Communicator::run_threads(2, |ranks| {
            let mut engine =
                failing_at(stop, diary(run.path())).with_seed(7).with_communicator(ranks);
            engine.run(data(), Limit::iterations(5))?;
            Ok(engine.into_user().0)
        })
    };
    let unbroken = on_two_ranks(&tempfile::tempdir().unwrap(), 99).unwrap();
    for stop in 1..=5 {
        let run = tempfile::tempdir().unwrap();
        assert_fails(on_two_ranks(&run, stop), "the power is out");
        assert_eq!(on_two_ranks(&run, 99).unwrap(), unbroken, "{stop}");
    }
    unbroken
}

#[test]
fn each_rank_gets_the_state_of_its_source_back() {
    let batches = check_resumes(|| Collatz(0).into_data());
    assert_eq!(batches, [[82, 41, 124, 62, 31], [14, 7, 22, 11, 34]]);
}

#[test]
fn a_stream_learns_the_seed_the_pass_and_the_rank() {
    let batches = check_resumes(|| {
        Data::stream_with(|at| {
            let first = 1000 * at.seed + 100 * at.pass + 10 * at.rank as u64 + at.offset;
            first..first + 2
        })
    });
    assert_eq!(batches, [[7000, 7001, 7100, 7101, 7200], [7010, 7011, 7110, 7111, 7210]]);
}

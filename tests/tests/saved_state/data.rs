//! Resuming on data that cannot seek, or cannot be dealt out.

use std::path::Path;

use firebox::Result;
use firebox::dist::Communicator;
use firebox::prelude::*;

use crate::support::{Diary, assert_fails, diary, failing_at};

/// The batches of `reads`, where 0 is a read that fails.
fn stream(reads: &'static [u64]) -> Data<'static, u64> {
    Data::try_stream(move || Ok(reads.iter().map(|&n| if n == 0 { Err("torn") } else { Ok(n) })))
}

fn recovering(run: &Path) -> Diary {
    let mut engine = diary(run);
    let recover = engine.on(ERROR, |cx| {
        if cx.error().is_some_and(|error| error.to_string().contains("torn")) {
            cx.recover();
        }
        Ok(())
    });
    recover.map(|_| engine).unwrap()
}

fn finish(mut engine: Diary, reads: &'static [u64]) -> Result<Vec<u64>> {
    engine.run(stream(reads), Limit::iterations(7))?;
    Ok(engine.into_user().0)
}

const WHOLE: &[u64] = &[1, 2, 3, 4, 5, 6, 7];
const TORN: &[u64] = &[1, 2, 0, 3, 4, 5, 6, 7];

#[test]
fn a_read_that_fails_among_the_used_batches_fails_the_resume_and_loses_nothing() {
    let run = tempfile::tempdir().unwrap();
    assert_fails(finish(failing_at(6, diary(run.path())), WHOLE), "the power is out");
    assert_fails(finish(diary(run.path()), TORN), "torn");
    assert_eq!(finish(diary(run.path()), WHOLE).unwrap(), WHOLE);
}

#[test]
fn a_run_that_recovered_resumes_whether_the_read_fails_again_or_not() {
    for (stop, second) in (3..=7).flat_map(|stop| [(stop, TORN), (stop, WHOLE)]) {
        let run = tempfile::tempdir().unwrap();
        assert_fails(finish(failing_at(stop, recovering(run.path())), TORN), "the power is out");
        assert_eq!(finish(recovering(run.path()), second).unwrap(), WHOLE, "{stop}, {second:?}");
    }
}

#[test]
fn data_that_is_each_ranks_own_is_refused_on_another_number_of_ranks() {
    let kinds: [fn() -> Data<'static, u64>; 3] = [
        || firebox::IntoData::into_data(1..=7),
        || stream(WHOLE),
        || Data::generate(|random| Ok(random.bits())),
    ];
    for data in kinds {
        let run = tempfile::tempdir().unwrap();
        let on_ranks = |ranks, stop| {
            Communicator::run_threads(ranks, |ranks| {
                let engine = failing_at(stop, diary(run.path()));
                engine.with_communicator(ranks).run(data(), Limit::iterations(7))
            })
        };
        assert_fails(on_ranks(2, 4), "the power is out");
        assert_fails(on_ranks(1, 99), "cannot be dealt out again");
        assert_fails(on_ranks(3, 99), "cannot be dealt out again");
        on_ranks(2, 99).unwrap();
        // Nothing is left to deal out.
        on_ranks(1, 99).unwrap();
    }
}

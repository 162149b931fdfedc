//! A run folder that is resumed somewhere else.

use std::fs;
use std::path::Path;

use firebox::dump::{DumpConfig, Dumper, Side};
use firebox::handlers::Dump;
use firebox::{Host, Outcome, Result};

use crate::ending::Ending;
use crate::every_point::unbroken;
use crate::job::{Job, learner_of};
use crate::support::{contents, copy_of, folder};

/// The default job, with one dump in each step from `first_step` on.
fn dumping(run: &Path, first_step: u64, fails_at: u64) -> Result<Outcome> {
    let job = Job::default();
    let trainer = job.trainer(run, move |cx| match cx.iteration() == fails_at {
        true => Err("the power is out".into()),
        false => Ok(()),
    });
    let dumps = DumpConfig::in_dir(run.join("dumps")).filter("^param__slope").steps(first_step..);
    let dump = Dump::new(Dumper::new(Host::new(), dumps)?).learner(learner_of);
    trainer?.with(dump)?.run(job.data(), job.limit)
}

#[test]
fn a_run_that_was_copied_or_moved_resumes_and_leaves_the_old_place_alone() {
    // The last checkpoint is of iteration 5, so the second run has dumps only after it.
    for first_step in [0, 5] {
        let (original, elsewhere) = (folder(), folder());
        dumping(original.path(), first_step, 7).unwrap_err();
        let (before, copy) = (contents(original.path()), copy_of(original.path()));
        let check_resume = |run: &Path| {
            assert_eq!(dumping(run, first_step, u64::MAX).unwrap(), Outcome::Finished);
            assert_eq!(
                Side::open(run.join("dumps")).unwrap().names().len() as u64,
                12 - first_step
            );
            Ending::of(run).assert_is(&unbroken(&Job::default()).1, "elsewhere");
        };
        check_resume(copy.path());
        assert!(contents(original.path()) == before, "a file has changed");

        let moved = elsewhere.path().join("moved");
        fs::rename(&original, &moved).unwrap();
        check_resume(&moved);
        assert!(!original.path().exists());
    }
}

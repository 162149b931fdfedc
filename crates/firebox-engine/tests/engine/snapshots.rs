use std::cell::RefCell;
use std::rc::Rc;

use firebox_core::{Host, Persist, Record, Result};
use firebox_engine::{Attachment, Data, IntoData, Limit, Outcome, Restored, Snapshot, Stage};
use firebox_events::builtin::*;
use firebox_events::{Event, Trigger};

use crate::support::{BAD, Diary, DiaryCx, Shorthand, diary, message};

const TICK: Event = Event::custom("tick");

/// A snapshot, with the notes up to it.
type Kept = (Record, Vec<String>);

/// Keeps a snapshot at every point that allows one, and goes on from the one that it is given.
#[derive(Clone, Default)]
struct Store {
    from: Option<Kept>,
    kept: Rc<RefCell<Vec<Kept>>>,
}

impl Attachment<Host, Vec<String>, u32, u32> for Store {
    fn name(&self) -> String {
        "store".into()
    }

    fn trigger(&self) -> Trigger {
        STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED | COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Report
    }

    fn handle(&mut self, cx: &mut DiaryCx<'_>) -> Result<()> {
        cx.request_snapshot();
        Ok(())
    }

    fn restore(&mut self, cx: &mut DiaryCx<'_>) -> Result<Option<Restored>> {
        let Some((record, notes)) = self.from.take() else { return Ok(None) };
        *cx.user = notes;
        Ok(Some(Restored::Own(record)))
    }

    fn keep(&mut self, cx: &mut DiaryCx<'_>, snapshot: &Snapshot) -> Result<()> {
        self.kept.borrow_mut().push((snapshot.record().clone(), cx.user.clone()));
        Ok(())
    }
}

/// Notes a running sum of the outputs.
struct Sum(u64);

impl Attachment<Host, Vec<String>, u32, u32> for Sum {
    fn name(&self) -> String {
        "sum".into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED.into()
    }

    fn handle(&mut self, cx: &mut DiaryCx<'_>) -> Result<()> {
        self.0 += u64::from(*cx.output().unwrap());
        cx.user.push(format!("sum={}", self.0));
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.0)
    }
}

/// An engine that notes every event after `STARTED`, with the random numbers that it sees there.
fn observant() -> Diary {
    let mut engine = diary().with_seed(3).with(Sum(0)).unwrap();
    let seeded = EPOCH_STARTED | GET_BATCH_COMPLETED | ITERATION_COMPLETED | EPOCH_COMPLETED;
    engine.at(seeded | COMPLETED, |cx| cx.user.push(cx.backend().random().to_string()));
    let events = EPOCH_STARTED | GET_BATCH_STARTED | DATA_EXHAUSTED.every(2) | ITERATION_STARTED;
    let endings = EPOCH_COMPLETED | TERMINATE_EPOCH | TERMINATE | COMPLETED;
    engine.at(events | endings | TICK.every(3), |cx| {
        let (state, event) = (cx.state(), cx.event().unwrap());
        let place = [state.epoch(), state.iteration(), state.iteration_in_epoch()];
        let last = state.metrics().scalar("last");
        cx.user.push(format!("{event}{place:?}{last:?}:{}", cx.rng("a").below(1000)));
    });
    engine.at(ITERATION_COMPLETED, |cx| {
        cx.set_metric("last", f64::from(*cx.output().unwrap()));
        cx.fire(TICK).unwrap();
    });
    engine
}

fn run_from(
    from: Option<&Kept>,
    engine: Diary,
    data: Data<'static, u32>,
    limit: Limit,
) -> Result<(Outcome, Vec<String>, Vec<Kept>)> {
    let store = Store { from: from.cloned(), ..Store::default() };
    let mut engine = engine.with(store.clone())?;
    let outcome = engine.run(data, limit)?;
    Ok((outcome, engine.into_user(), store.kept.take()))
}

const DATA: [fn() -> Data<'static, u32>; 7] = [
    || (1..4).into_data(),
    || (1..).into_data(),
    || [1, BAD, 3, 4].into_data(),
    || Data::stream(|| 1..4),
    || Data::once(1..99),
    || Data::generate(|stream| Ok(stream.below(100) as u32)),
    Data::none,
];

#[test]
fn resuming_from_any_snapshot_changes_nothing() {
    // Or each recovery would print its warning.
    let _quiet = tracing::subscriber::set_default(tracing_subscriber::registry());
    let twists: [fn(&mut DiaryCx<'_>); 5] = [
        |_| (),
        |cx| cx.terminate(),
        |cx| cx.terminate_skipping_completed(),
        |cx| cx.terminate_epoch(),
        |cx| cx.terminate_epoch_skipping_completed(),
    ];
    let limits = [Limit::epochs(3), Limit::iterations(7), Limit::iterations(8)];
    let mut resumes = 0;
    for (kind, data) in DATA.into_iter().enumerate() {
        let lengths: &[_] = if matches!(kind, 0 | 2 | 3) { &[None, Some(2)] } else { &[Some(4)] };
        let limits = lengths.iter().flat_map(|length| {
            limits.map(|limit| length.map_or(limit, |length| limit.epoch_length(length)))
        });
        for (limit, twist) in limits.flat_map(|limit| twists.map(|twist| (limit, twist))) {
            let run = |from: Option<&Kept>| {
                let mut engine = observant();
                engine.at(ERROR, |cx| cx.recover());
                engine.at(ITERATION_COMPLETED.once(4), twist);
                run_from(from, engine, data(), limit).unwrap()
            };
            let (outcome, notes, kept) = run(None);
            for (index, from) in kept.iter().enumerate() {
                let resumed = run(Some(from));
                assert_eq!((resumed.0, &resumed.1), (outcome, &notes), "{kind} {limit:?} {index}");
                resumes += 1;
            }
        }
    }
    assert!(resumes > 1000, "only {resumes}");
}

/// The last snapshot of a run.
fn end_of(engine: Diary, data: Data<'static, u32>, limit: Limit) -> Kept {
    run_from(None, engine, data, limit).unwrap().2.pop().unwrap()
}

#[test]
fn a_higher_limit_extends_a_finished_run_from_the_next_batch() {
    for limit in [Limit::epochs, Limit::iterations] {
        let end = end_of(diary(), DATA[0](), limit(2));
        let extended = run_from(Some(&end), diary(), DATA[0](), limit(5)).unwrap();
        assert_eq!(extended.1, run_from(None, diary(), DATA[0](), limit(5)).unwrap().1);
    }
}

#[test]
fn a_higher_limit_does_not_revive_a_terminated_run() {
    let mut engine = diary();
    engine.at(EPOCH_COMPLETED, |cx| cx.terminate());
    let end = end_of(engine, DATA[0](), Limit::epochs(2));
    let (outcome, notes, _) = run_from(Some(&end), diary(), DATA[0](), Limit::epochs(9)).unwrap();
    assert_eq!((outcome, notes.join(" ")), (Outcome::Terminated, "1 2 3".into()));
}

#[test]
fn another_seed_data_or_epoch_length_is_refused_by_name() {
    let limit = Limit::epochs(2);
    let end = end_of(diary(), DATA[0](), limit);
    let remedy = "a run on other data, such as another fold, needs a folder of its own";
    for (engine, data, limit, difference) in [
        (diary().with_seed(1), DATA[0](), limit, "it was made with seed 0, not 1"),
        (
            diary(),
            DATA[2](),
            limit,
            &format!("but this run's is a collection of 4 batches; {remedy}"),
        ),
        (
            diary(),
            DATA[0]().labelled("new"),
            limit,
            &format!("is a collection of 3 batches (new); {remedy}"),
        ),
        (diary(), DATA[0](), limit.epoch_length(2), "had 3 iterations, but this run's have 2"),
        (diary(), DATA[0](), Limit::epochs(1), "the run has already reached epoch 2"),
    ] {
        let failure = message(run_from(Some(&end), engine, data, limit));
        assert!(failure.starts_with("cannot resume") && failure.ends_with(difference), "{failure}");
    }
}

#[test]
fn a_run_whose_data_was_switched_resumes_on_that_data() {
    let mut engine = diary();
    engine.at(EPOCH_COMPLETED.once(1), |cx| cx.set_data(11..16));
    let end = end_of(engine, DATA[0](), Limit::epochs(2));
    let resume = |data| run_from(Some(&end), diary(), data, Limit::epochs(3));
    assert!(message(resume(DATA[0]())).contains("5 batches, which a handler had switched to"));
    assert_eq!(resume((11..16).into_data()).unwrap().1.join(" "), "1 2 3 11 12 13 14 15 11");
}

#[test]
fn a_handler_can_prevent_a_snapshot() {
    let (mut engine, store) = (diary(), Store::default());
    engine.fail(SNAPSHOT_STARTED.once(2), "the weights are NaN");
    engine.attach(store.clone()).unwrap();
    assert!(message(engine.run(1..4, Limit::epochs(1))).ends_with("the weights are NaN"));
    assert_eq!(store.kept.take().pop().unwrap().1, ["1"]);
}

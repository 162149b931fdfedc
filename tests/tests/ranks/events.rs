//! Every rank sees the same events, whichever of them asks for a change of course.

use std::cell::RefCell;

use firebox::dist::{Communicator, all_rank_call};
use firebox::events::{Event, builtin::*};
use firebox::{Cx, Data, Engine, Host, Limit, Outcome, Result, bail};

use crate::launch::passes;
use crate::line::{assert_same_on_all, loader, plain};

const ALL: [Event; 13] = [
    STARTED,
    EPOCH_STARTED,
    GET_BATCH_STARTED,
    GET_BATCH_COMPLETED,
    DATA_EXHAUSTED,
    ITERATION_STARTED,
    ITERATION_COMPLETED,
    EPOCH_COMPLETED,
    COMPLETED,
    TERMINATE,
    TERMINATE_EPOCH,
    INTERRUPT,
    ERROR,
];

type Recorder = Engine<'static, Host, Vec<Event>, u32, ()>;
type Request = fn(&mut Cx<'_, Host, Vec<Event>, u32, ()>);

/// An engine whose state is the events that it has fired.
fn recorder(ours: &Communicator) -> Result<Recorder> {
    let mut engine: Recorder = Engine::new(Host::new(), Vec::new(), |_, _| Ok(()));
    for event in ALL {
        engine.on(event, move |cx| {
            cx.user.push(event);
            Ok(())
        })?;
    }
    Ok(engine.with_communicator(ours.clone()))
}

fn count(engine: &Recorder, event: Event) -> u64 {
    engine.user().iter().filter(|&&fired| fired == event).count() as u64
}

#[test]
fn each_rank_counts_the_events_of_a_lone_process() {
    passes(&[2], |ours| {
        let endless = || Some(Data::once((0..100).cycle()));
        let list = |len: u32| Some(firebox::IntoData::into_data(0..len));
        // The data, the epochs, their length, and how often the data runs out.
        for (data, epochs, length, exhaustions) in [
            (list(10), 4, 10, 3),
            (list(100), 5, 100, 4),
            (list(100), 5, 50, 2),
            (list(100), 5, 150, 7),
            (None, 5, 150, 0),
            (endless(), 5, 100, 0),
            (endless(), 5, 50, 0),
            (endless(), 5, 150, 0),
            (Some(Data::once(0..100)), 1, 100, 0),
            (Some(Data::once(0..100)), 10, 10, 0),
        ] {
            let (steps, fetches) = (epochs * length, epochs * length * u64::from(data.is_some()));
            let mut engine = recorder(&ours)?;
            engine
                .run(data.unwrap_or_else(Data::none), Limit::epochs(epochs).epoch_length(length))?;
            assert_eq!(
                ALL.map(|event| count(&engine, event)),
                [1, epochs, fetches, fetches, exhaustions, steps, steps, epochs, 1, 0, 0, 0, 0]
            );
        }
        Ok(())
    });
}

#[test]
fn data_that_dries_up_or_has_no_length_gives_the_events_of_a_lone_process() {
    passes(&[2], |ours| {
        let events = |ours: &Communicator, limit| -> Result<_> {
            let (mut once, mut stream) = (recorder(ours)?, recorder(ours)?);
            once.run(Data::once(0..10), limit)?;
            stream.run(Data::stream(|| 0..10), limit)?;
            Ok((once.into_user(), stream.into_user()))
        };
        let three = Limit::epochs(3);
        for limit in [three, three.epoch_length(7), three.epoch_length(11), Limit::iterations(9)] {
            assert_eq!(events(&ours, limit)?, events(&Communicator::lone(), limit)?);
        }
        Ok(())
    });
}

/// The events and outcomes of a run to its end, in which the last rank makes `request` once.
fn steered(ours: &Communicator, at: Event, request: Request) -> Result<(Vec<Event>, Vec<Outcome>)> {
    let mut engine = recorder(ours)?;
    engine.on_rank(ours.size() - 1, at.once(2), move |cx| {
        request(cx);
        Ok(())
    })?;
    let mut outcomes = vec![engine.run(0..3, Limit::epochs(3))?];
    while outcomes.last() == Some(&Outcome::Interrupted) {
        outcomes.push(engine.run_again(Limit::default())?);
    }
    Ok((engine.into_user(), outcomes))
}

#[test]
fn a_request_on_one_rank_holds_for_all() {
    let requests: [Request; 5] = [
        |cx| cx.terminate(),
        |cx| cx.terminate_skipping_completed(),
        |cx| cx.terminate_epoch(),
        |cx| cx.terminate_epoch_skipping_completed(),
        |cx| cx.interrupt(),
    ];
    passes(&[3], |ours| {
        for request in requests {
            for at in [EPOCH_STARTED, ITERATION_COMPLETED, EPOCH_COMPLETED] {
                let alone = steered(&Communicator::lone(), at, request)?;
                assert_eq!(steered(&ours, at, request)?, alone);
            }
            // Within an iteration, a request waits for its end.
            let late = steered(&ours, ITERATION_COMPLETED, request)?;
            assert_eq!(steered(&ours, ITERATION_STARTED, request)?, late);
            for at in [GET_BATCH_STARTED, GET_BATCH_COMPLETED, DATA_EXHAUSTED] {
                assert_same_on_all(&ours, steered(&ours, at, request)?);
            }
        }
        Ok(())
    });
}

#[test]
fn all_ranks_learn_why_the_run_ended_and_how() {
    passes(&[2], |ours| {
        let mut engine = recorder(&ours)?;
        engine.on_rank(1, ITERATION_COMPLETED, |cx| {
            cx.terminate_because("too hot");
            Ok(())
        })?;
        engine.run(0..3, Limit::epochs(1))?;
        assert_eq!(engine.termination_reason(), Some("too hot"));

        engine.on_rank(0, TERMINATE, |cx| {
            cx.terminate_skipping_completed();
            Ok(())
        })?;
        engine.reset();
        engine.run(0..3, Limit::epochs(1))?;
        assert_eq!((count(&engine, TERMINATE), count(&engine, COMPLETED)), (2, 1));
        Ok(())
    });
}

#[test]
fn ranks_recover_together_from_an_error_that_all_meet() {
    passes(&[2], |ours| {
        let events = |ours: &Communicator| -> Result<_> {
            let mut engine = recorder(ours)?;
            engine.on(ITERATION_STARTED.once(2), |_| bail!("a bad batch"))?;
            engine.on(ERROR, |cx| {
                cx.recover();
                Ok(())
            })?;
            assert_eq!(engine.run(0..3, Limit::epochs(2))?, Outcome::Finished);
            Ok(engine.into_user())
        };
        assert_eq!(events(&ours)?, events(&Communicator::lone())?);
        Ok(())
    });
}

#[test]
fn a_handler_for_one_rank_runs_there_alone_unless_the_scope_says_all() {
    passes(&[3], |ours| {
        let ran_for = RefCell::new(Vec::new());
        let mut trainer = plain(&ours)?;
        for rank in [0, 2] {
            let ran_for = &ran_for;
            trainer.on_rank(rank, COMPLETED, move |_| {
                ran_for.borrow_mut().push(rank);
                Ok(())
            })?;
        }
        trainer.run(loader(6, 3), Limit::epochs(1))?;
        assert_eq!(ran_for.take(), [vec![0], vec![], vec![2]][ours.rank()]);
        all_rank_call(|| trainer.run(loader(6, 3), Limit::epochs(1)))?;
        assert_eq!(ran_for.take(), [0, 2]);
        Ok(())
    });
}

//! A batch, an output and an iterator may each hold much of a device's memory.

use std::rc::Rc;

use firebox_core::Host;
use firebox_engine::{Cx, Data, Engine, Limit};
use firebox_events::{EPOCH_COMPLETED, GET_BATCH_COMPLETED, GET_BATCH_STARTED, ITERATION_STARTED};

/// How many clones of `token` there are.
fn held(token: &Rc<()>) -> usize {
    Rc::strong_count(token) - 1
}

#[test]
fn a_batch_is_dropped_before_the_next_is_fetched_and_when_the_run_ends() {
    let token = Rc::new(());
    let fetch = || {
        assert_eq!(held(&token), 0);
        token.clone()
    };
    let mut engine = Engine::new(Host::new(), (), |_, _: &Rc<()>| Ok(held(&token)));
    let handler = engine.on(GET_BATCH_STARTED, |_| {
        assert_eq!(held(&token), 0);
        Ok(())
    });
    handler.unwrap();
    let limit = Limit::epochs(2).epoch_length(2);
    engine.run(Data::once(std::iter::repeat_with(fetch)), limit).unwrap();
    assert_eq!((engine.output(), held(&token)), (Some(&1), 0));
}

#[test]
fn an_output_is_dropped_before_the_next_step_and_lasts_to_the_end_of_an_epoch() {
    let token = Rc::new(());
    let mut engine = Engine::new(Host::new(), Vec::new(), |_, _: &u8| Ok(token.clone()));
    let handler = engine.on(GET_BATCH_COMPLETED | EPOCH_COMPLETED, |cx| {
        cx.user.push(held(&token));
        Ok(())
    });
    handler.unwrap();
    engine.run(Data::stream(|| [0, 1]), Limit::epochs(2)).unwrap();
    assert_eq!(*engine.user(), [0, 0, 1, 0, 0, 1]);
}

#[test]
fn the_iterator_is_dropped_when_the_run_ends_and_kept_over_an_interrupt() {
    type Act = fn(&mut Cx<'_, Host, (), u8, ()>) -> Result<(), firebox_core::BoxError>;
    let after_a_run = |act: Act| {
        let token = Rc::new(());
        let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
        engine.on(ITERATION_STARTED.once(2), act).unwrap();
        let open = || std::iter::repeat_n(token.clone(), 9).map(|_| 0);
        let _ = engine.run(Data::stream(open), Limit::epochs(1).epoch_length(3));
        let after_the_run = held(&token);
        engine.reset();
        (after_the_run, held(&token))
    };
    let interrupt: Act = |cx| {
        cx.interrupt();
        Ok(())
    };
    let terminate: Act = |cx| {
        cx.terminate();
        Ok(())
    };
    let acts = [interrupt, terminate, |_| Ok(()), |_| Err("no room".into())];
    assert_eq!(acts.map(after_a_run), [(1, 0), (0, 0), (0, 0), (0, 0)]);
}

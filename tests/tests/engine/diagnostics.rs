use std::sync::{Arc, Mutex};

use firebox::events::{EPOCH_COMPLETED, EPOCH_STARTED, ERROR, Event, ITERATION_COMPLETED, STARTED};
use firebox::{Data, Engine, Host, Limit};
use firebox_tests::warnings;
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer};

fn engine() -> Engine<'static, Host, (), u8, ()> {
    Engine::new(Host::new(), (), |_, &batch: &u8| {
        tracing::info!("in the step");
        if batch == 13 { Err("unlucky".into()) } else { Ok(()) }
    })
}

/// The spans around each event of this file, as a path.
#[derive(Clone, Default)]
struct Paths(Arc<Mutex<Vec<String>>>);

impl Layer<Registry> for Paths {
    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, Registry>) {
        if event.metadata().target() == module_path!() {
            let spans = context.event_scope(event).unwrap().from_root();
            self.0.lock().unwrap().push(Vec::from_iter(spans.map(|span| span.name())).join("/"));
        }
    }
}

#[test]
fn spans_enclose_the_run_each_epoch_and_each_step_even_across_a_pause() {
    let mut engine = engine();
    let pause = engine.on(STARTED | EPOCH_STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED, |cx| {
        tracing::info!("in a handler");
        if cx.event() == Some(ITERATION_COMPLETED) {
            cx.interrupt();
        }
        Ok(())
    });
    pause.unwrap();
    let paths = Paths::default();
    warnings::observed_by(paths.clone(), || {
        engine.run([1], Limit::epochs(1)).and_then(|_| engine.run_again(Limit::default())).unwrap()
    });
    let expected = ["run", "run/epoch", "run/epoch/step", "run/epoch", "run/epoch"];
    assert_eq!(*paths.0.lock().unwrap(), expected);
}

#[test]
fn what_the_engine_passes_over_it_warns_of() {
    let warnings_of = |data, limit, event: Event| {
        let mut engine = engine();
        let handler = engine.on(event, |cx| {
            if cx.error().is_some() {
                cx.recover()
            } else {
                cx.terminate_epoch()
            }
            Ok(())
        });
        handler.unwrap();
        warnings::during(|| engine.run(data, limit).unwrap()).1
    };
    let (one, two) = (Limit::epochs(1), Limit::epochs(2));
    assert_eq!(
        warnings_of(Data::once(vec![1]), Limit::epochs(3), ERROR),
        ["the data ran out at epoch 2, iteration 1 and is still empty when opened again"]
    );
    assert_eq!(warnings_of(Data::once(vec![]), two, ERROR), ["the data has no batch for epoch 1"]);
    assert_eq!(
        warnings_of(Data::once(vec![13]), one, ERROR),
        ["recovering from an error: the step failed at epoch 1, iteration 1: unlucky"]
    );
    assert_eq!(
        warnings_of(Data::once(vec![1]), one, EPOCH_COMPLETED),
        ["there is no epoch to terminate between epochs"]
    );
}

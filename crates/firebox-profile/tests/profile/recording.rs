//! Scopes, tensors and limits.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use firebox_core::{Backend, DType, Error, Host, HostTensor, Result};
use firebox_profile::{EtDump, Options, Profiler, SpanLayer, log_tensor, scope};
use serde_json::json;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::{json, outline};

/// The profile as it comes back from its files.
fn written(profiler: &Profiler) -> EtDump {
    let dir = tempfile::tempdir().unwrap();
    let (events, buffer) = (dir.path().join("p.etdp"), dir.path().join("p.bin"));
    profiler.write(&events, &buffer).unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    EtDump::open(events, Some(&buffer)).unwrap()
}

fn outlines(profiler: &Profiler) -> Vec<String> {
    written(profiler).runs().map(outline).collect()
}

/// Enters and leaves the scopes of an outline.
fn act_out(outline: &str) {
    let mut open = Vec::new();
    for token in outline.split_inclusive(['(', ')', ' ']) {
        let name = token.trim_end_matches(['(', ')', ' ']);
        let entered = (!name.is_empty()).then(|| scope(name));
        if token.ends_with('(') {
            open.push(entered);
        } else {
            drop(entered);
            open.pop_if(|_| token.ends_with(')'));
        }
    }
}

fn recorded(options: Options, outline: &str) -> Profiler {
    let profiler = Profiler::new(&Host::new(), options);
    let recording = profiler.record("run");
    act_out(outline);
    recording.finish().unwrap();
    profiler
}

#[test]
fn scopes_keep_their_nesting_and_only_count_inside_a_run() {
    let before = scope("before");
    let profiler = recorded(Options::new(), "a(b(c) b) größe");
    drop((before, scope("after")));
    assert_eq!(outlines(&profiler), ["a(b(c) b) größe"]);
}

#[test]
fn a_scope_that_outlasts_its_encloser_keeps_its_time_and_gets_its_own_track() {
    let profiler = Profiler::new(&Host::new(), Options::new());
    let work = || {
        let (first, _second) = (scope("first"), scope("second"));
        drop(first);
        act_out("inner");
    };
    profiler.run("run", work).unwrap();
    assert_eq!(outlines(&profiler), ["run(first second(inner))"]);

    let mut text = Vec::new();
    written(&profiler).write_trace(&mut text).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&text).unwrap();
    assert_eq!([0, 1, 2, 3].map(|slice| trace["traceEvents"][slice]["tid"].clone()), [1, 1, 2, 1]);
}

#[test]
fn the_time_before_an_unmarked_backward_is_the_forward_pass() {
    for (marked, expected) in [
        ("step(backward optimizer)", "step(forward backward optimizer)"),
        ("step(conv pool backward)", "step(forward(conv pool) backward)"),
        ("step(forward loss backward)", "step(forward loss backward)"),
        ("step(predict) backward", "step(predict) backward"),
        (
            "step(backward collective optimizer backward optimizer)",
            "step(forward backward collective optimizer forward backward optimizer)",
        ),
        ("step(critic(a backward))", "step(forward critic(forward(a) backward))"),
        ("step(step(forward) backward)", "step(forward(step/step(step/forward)) backward)"),
    ] {
        assert_eq!(outlines(&recorded(Options::new(), marked)), [expected]);
    }
}

#[test]
fn an_inner_loop_does_not_count_as_the_training() {
    let profiler = recorded(Options::new(), "fit(data step validate(data step(forward)))");
    let expected = "fit(data step validate(validate/data validate/step(validate/forward)))";
    assert_eq!(outlines(&profiler), [expected]);
}

#[test]
fn a_scope_inside_itself_counts_once_in_its_total() {
    let dump = written(&recorded(Options::new(), "data(decode(decode))"));
    let (summary, outer) = (dump.summary(), dump.runs().next().unwrap().scopes()[1].duration);
    let decode = summary.scope("decode").unwrap();
    assert_eq!((decode.count, decode.total), (2, outer));
    assert!(summary.verdict().contains("100.0% is spent waiting for data"), "{summary}");
}

#[test]
fn names_cannot_steer_the_terminal() {
    let text = written(&recorded(Options::new(), "a\n\u{1b}[2J")).summary().to_string();
    assert!(text.contains(r"a\n\u{1b}[2J") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn tensors_come_back_exactly_and_in_types_that_the_inspector_knows() {
    let host = Host::new();
    let of = |dtype| HostTensor::from_f64s(dtype, [2, 1], &[1.0, 0.0]).unwrap();
    let f8 = HostTensor::from_bytes(DType::F8E4M3, [2, 1], [0x38, 0]).unwrap();
    let mut cases = vec![
        (of(DType::BF16), of(DType::F32)),
        (f8, of(DType::F32)),
        (of(DType::U32), of(DType::I64)),
        ((i64::MAX as u64).into(), i64::MAX.into()),
        (u64::MAX.into(), (u64::MAX as f64).into()),
    ];
    let empty = HostTensor::new([0, 3], Vec::<f32>::new()).unwrap();
    let kept = [DType::Bool, DType::U8, DType::U16, DType::I8, DType::I32, DType::F16].map(of);
    cases.extend(kept.into_iter().chain([empty]).map(|tensor| (tensor.clone(), tensor)));

    let profiler = Profiler::new(&host, Options::new());
    for (logged, _) in &cases {
        profiler.run("run", || log_tensor(&host, "x", logged.clone())).unwrap();
    }
    let read = written(&profiler).tensors().unwrap().into_iter().map(|logged| logged.tensor);
    assert_eq!(read.collect::<Vec<_>>(), cases.into_iter().map(|case| case.1).collect::<Vec<_>>());
}

#[test]
fn json_keeps_large_integers_and_spells_out_what_is_not_finite() {
    let (host, profiler) = (Host::new(), Profiler::new(&Host::new(), Options::new()));
    let log = || {
        log_tensor(&host, "odd", vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        log_tensor(&host, "large", i64::MAX - 1);
    };
    profiler.run("run", log).unwrap();
    let values = json(&written(&profiler))["debug_values"].take();
    assert_eq!(values[0]["value"]["values"], json!(["NaN", "Infinity", "-Infinity"]));
    assert_eq!(
        values[1]["value"],
        json!({"dtype": "int64", "shape": [], "values": [i64::MAX - 1]})
    );
}

#[test]
fn events_and_runs_are_numbered_so_that_the_inspector_keeps_them_apart() {
    let (host, profiler) = (Host::new(), Profiler::new(&Host::new(), Options::new()));
    for value in [1.0f32, 2.0] {
        profiler.run("forward", || (act_out("a a"), log_tensor(&host, "x", value))).unwrap();
        profiler.record("without events").finish().unwrap();
    }
    let runs = json(&written(&profiler))["etdump"]["run_data"].take();
    assert_eq!(runs.as_array().unwrap().len(), 2);
    assert_ne!(runs[0]["bundled_input_index"], runs[1]["bundled_input_index"]);
    for (index, event) in runs[1]["events"].as_array().unwrap().iter().enumerate() {
        let kind = if index == 2 { "debug_event" } else { "profile_event" };
        assert_eq!(event[kind]["instruction_id"], index);
    }
    assert_eq!(outlines(&Profiler::new(&host, Options::new())), ["nothing recorded"]);
}

struct CountWarnings(Arc<AtomicUsize>);

impl<S: tracing::Subscriber> Layer<S> for CountWarnings {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == tracing::Level::WARN {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Runs `work` with a `SpanLayer`, and counts its warnings.
fn traced(work: impl FnOnce()) -> usize {
    // With a lone subscriber, `tracing` lets a call site's first thread, which may be another
    // test's, turn it off for all threads.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let count = Arc::<AtomicUsize>::default();
    let layers = tracing_subscriber::registry().with(SpanLayer::new());
    tracing::subscriber::with_default(layers.with(CountWarnings(count.clone())), work);
    count.load(Ordering::Relaxed)
}

#[test]
fn a_full_debug_buffer_drops_and_counts_tensors_with_one_warning() {
    let host = Host::new();
    let profiler = Profiler::new(&host, Options::new().debug_buffer_size(128));
    let warnings = traced(|| {
        for len in [16, 17, 1000, 16, 1] {
            profiler.run("run", || log_tensor(&host, "x", vec![1.0f32; len])).unwrap();
        }
    });
    let dump = written(&profiler);
    let kept: Vec<_> = dump.tensors().unwrap().iter().map(|logged| logged.run).collect();
    assert_eq!((kept, dump.runs().len(), warnings), (vec![0, 3], 5, 1));
    assert_eq!((dump.dropped().tensors, dump.dropped()), (3, profiler.dropped()));
    assert!(dump.summary().to_string().ends_with("no room for 3 tensors and 0 events."));
}

#[test]
fn past_the_limit_on_events_the_enclosing_scopes_still_end() {
    let warnings = traced(|| {
        let profiler = recorded(Options::new().max_events(3), "a(b(c d(e)) f) g");
        profiler.run("late", || ()).unwrap();
        assert_eq!(outlines(&profiler), ["a(b(c))"]);
        assert_eq!(written(&profiler).dropped().events, 5);
    });
    assert_eq!(warnings, 1);
}

#[test]
fn tracing_spans_become_scopes_in_whatever_order_they_end() {
    let profiler = Profiler::new(&Host::new(), Options::new());
    traced(|| {
        let early = tracing::info_span!("early").entered();
        let recording = profiler.record("run");
        tracing::trace_span!("outer").in_scope(|| {
            drop(early);
            act_out("a(b)");
        });
        let first = tracing::info_span!("first").entered();
        let unfinished = scope("unfinished");
        drop(first);
        recording.finish().unwrap();
        drop(unfinished);
    });
    assert_eq!(outlines(&profiler), ["outer(a(b)) first unfinished"]);
}

/// A device that does its queued work only when it is waited for.
#[derive(Clone, Debug, Default)]
struct Queued {
    work: Arc<Mutex<Duration>>,
    syncs: Arc<AtomicUsize>,
    is_lost: bool,
}

impl Backend for Queued {
    type Tensor = HostTensor;

    fn name(&self) -> String {
        "queued".into()
    }

    fn seed(&self, _: u64) {}

    fn sync(&self) -> Result<()> {
        let _span = tracing::trace_span!("sync").entered();
        self.syncs.fetch_add(1, Ordering::Relaxed);
        std::thread::sleep(std::mem::take(&mut self.work.lock().unwrap()));
        if self.is_lost { Err(Error::new("device lost")) } else { Ok(()) }
    }

    fn upload(&self, tensor: &HostTensor) -> Result<HostTensor> {
        Ok(tensor.clone())
    }

    fn read_many(&self, tensors: &[HostTensor]) -> Result<Vec<HostTensor>> {
        self.sync().map(|()| tensors.to_vec())
    }
}

#[test]
fn queued_work_counts_for_the_scope_that_queued_it() {
    const WORK: Duration = Duration::from_millis(20);
    let device = Queued::default();
    let profiler = Profiler::new(&device, Options::new());
    let queue = || {
        let _span = tracing::trace_span!(target: "burn_cubecl::ops", "matmul").entered();
        *device.work.lock().unwrap() = WORK;
    };
    traced(|| profiler.run("forward", queue).unwrap());
    assert_eq!(outlines(&profiler), ["forward(matmul)"]);
    assert!(written(&profiler).summary().scope("forward").unwrap().self_time >= WORK);
    assert_eq!(device.syncs.load(Ordering::Relaxed), 2, "Burn's own spans must not sync");
}

#[test]
fn a_disabled_profiler_touches_neither_device_nor_tensor() {
    struct Untouchable;
    impl From<Untouchable> for HostTensor {
        fn from(_: Untouchable) -> Self {
            panic!("the tensor was converted");
        }
    }
    let device = Queued { is_lost: true, ..Queued::default() };
    let profiler = Profiler::new(&device, Options::new().enabled(false));
    profiler.run("run", || (act_out("a"), log_tensor(&device, "x", Untouchable))).unwrap();
    assert_eq!(device.syncs.load(Ordering::Relaxed), 0);
}

#[test]
fn a_fault_of_the_device_is_returned_and_the_run_is_kept() {
    let device = Queued { is_lost: true, ..Queued::default() };
    let profiler = Profiler::new(&device, Options::new());
    let error = profiler.run("run", || ()).unwrap_err().to_string();
    assert_eq!(error, "the profiler cannot wait for the device: device lost");
    assert_eq!(outlines(&profiler), ["run"]);

    let profiler = Profiler::new(&Host::new(), Options::new());
    let error = profiler.run("run", || log_tensor(&device, "x", 1u8)).unwrap_err().to_string();
    assert_eq!(error, "cannot log the tensor `x`: device lost");
}

#[test]
fn a_failed_write_leaves_earlier_files_alone() {
    let dir = tempfile::tempdir().unwrap();
    let buffer = dir.path().join("p.bin");
    fs::write(&buffer, "earlier").unwrap();
    let profiler = recorded(Options::new(), "a");
    let error = profiler.write(buffer.join("p.etdp"), &buffer).unwrap_err().to_string();
    assert!(error.starts_with("cannot write") && error.contains("p.etdp"), "{error}");
    assert!(profiler.write(&buffer, &buffer).unwrap_err().to_string().contains("cannot both be"));
    assert_eq!(fs::read_to_string(&buffer).unwrap(), "earlier");
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}

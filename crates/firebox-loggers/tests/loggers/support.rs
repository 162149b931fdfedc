use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use firebox_core::Result;
use firebox_loggers::{
    CsvLogger, Hyperparams, JsonLinesLogger, Logger, Loggers, MemoryLogger, RunFolder, Scalars,
    Stamp, Status, TensorBoardLogger,
};
use prost::Message;

/// Names that break a careless writer.
pub(crate) const AWKWARD_KEYS: [&str; 7] =
    ["a,b", "say \"hi\"", "two\r\nlines", "ndcg@10", "@home", "=1+1", "'=quoted"];

pub(crate) fn file_loggers(folder: &RunFolder) -> Loggers {
    Loggers::builder()
        .with(CsvLogger::new(folder))
        .with(JsonLinesLogger::new(folder))
        .with(TensorBoardLogger::new(folder))
        .build()
}

pub(crate) fn memory(loggers: &Loggers, index: usize) -> MemoryLogger {
    loggers[index].with(|memory: &mut MemoryLogger| memory.clone()).unwrap()
}

pub(crate) fn read(dir: impl AsRef<Path>, file: &str) -> String {
    fs::read_to_string(dir.as_ref().join(file)).unwrap()
}

/// A user's logger that writes down each call, and can be made to wait before each row.
#[derive(Clone, Default)]
pub(crate) struct Spy {
    calls: Arc<Mutex<Vec<String>>>,
    gate: Option<Arc<Mutex<mpsc::Receiver<()>>>>,
}

impl Spy {
    /// Takes no row until the sender is dropped.
    pub(crate) fn stuck() -> (Self, mpsc::Sender<()>) {
        let (release, gate) = mpsc::channel();
        (Self { gate: Some(Arc::new(gate.into())), ..Self::default() }, release)
    }

    pub(crate) fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    fn note(&self, call: String) -> Result<()> {
        self.calls.lock().unwrap().push(call);
        Ok(())
    }
}

impl Logger for Spy {
    fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()> {
        if let Some(gate) = &self.gate {
            let _ = gate.lock().unwrap().recv();
        }
        self.note(format!("{} {metrics:?}", at.step))
    }

    fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        self.note(serde_json::to_string(hyperparams).unwrap())
    }

    fn finalize(&mut self, status: Status) -> Result<()> {
        self.note(status.to_string())
    }
}

/// What this thread, and the loggers that it opens, say through `tracing`.
#[derive(Clone, Default)]
pub(crate) struct Console(Arc<Mutex<Vec<u8>>>);

impl Console {
    pub(crate) fn listen() -> (Self, tracing::subscriber::DefaultGuard) {
        // While there is one subscriber, `tracing` caches whether the first thread to reach an event
        // listens, and that may be another test's. A global one makes it ask each time.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let console = Self::default();
        let writer = console.clone();
        let subscriber =
            tracing_subscriber::fmt().without_time().with_writer(move || writer.clone());
        (console, tracing::subscriber::set_default(subscriber.finish()))
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl io::Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[track_caller]
pub(crate) fn eventually(holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<()>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    scalar: Option<f32>,
}

pub(crate) fn event_files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|p| p.to_str().unwrap().contains("tfevents")).collect();
    paths.sort();
    paths
}

/// Each value in the event files as step, tag and scalar. Fails on a torn event, and on a start
/// event that would make a reader drop one of them.
pub(crate) fn tensorboard_values(dir: &Path) -> Vec<(i64, String, Option<f32>)> {
    let mut values = Vec::<(i64, String, _)>::new();
    for path in event_files(dir) {
        let bytes = fs::read(path).unwrap();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let length = u64::from_le_bytes(rest[..8].try_into().unwrap()) as usize;
            let event = Event::decode(&rest[12..12 + length]).unwrap();
            rest = &rest[16 + length..];
            if event.session_log.is_some() {
                let mut data = values.iter().filter(|(_, tag, _)| !tag.starts_with("_hparams_"));
                assert!(data.all(|(step, ..)| *step < event.step), "a start hides values");
            }
            let summary = event.summary.unwrap_or_default();
            values.extend(summary.values.into_iter().map(|v| (event.step, v.tag, v.scalar)));
        }
    }
    values
}

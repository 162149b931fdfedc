use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use firebox_core::Result;
use firebox_loggers::{
    CsvLogger, Hyperparams, JsonLinesLogger, Logger, Loggers, MemoryLogger, RunFolder, Scalars,
    Stamp, Status, TensorBoardLogger,
};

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

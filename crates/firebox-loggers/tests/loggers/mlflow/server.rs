//! A stand-in for MLflow on loopback, which checks the real server's rules and can misbehave.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use firebox_loggers::MlflowLogger;
use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Store {
    pub(super) calls: Vec<String>,
    pub(super) authorization: String,
    pub(super) runs: Vec<Value>,
    pub(super) statuses: Vec<String>,
    pub(super) metrics: Vec<Value>,
    pub(super) params: Vec<Value>,
    pub(super) tags: Vec<Value>,
    /// Each is spent on the next request of its call.
    pub(super) faults: VecDeque<(&'static str, Fault)>,
    pub(super) is_stalled: bool,
    pub(super) refuses_everyone: bool,
    has_experiment: bool,
}

pub(super) enum Fault {
    Status(u16),
    /// The request takes effect, and the connection closes without an answer.
    LostAnswer,
}

pub(super) struct Server {
    pub(super) address: String,
    store: Arc<Mutex<Store>>,
}

impl Server {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let store = Arc::<Mutex<Store>>::default();
        let shared = store.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|s| serve(s, &shared)));
        Self { address, store }
    }

    pub(super) fn logger(&self) -> MlflowLogger {
        MlflowLogger::new(&self.address)
            .unwrap()
            .with_token("test")
            .with_timeout(Duration::from_secs(120))
    }

    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }
}

fn serve(mut stream: TcpStream, store: &Mutex<Store>) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    let call = head[0].split([' ', '?']).nth(1).unwrap().strip_prefix("/api/2.0/mlflow/").unwrap();

    store.lock().unwrap().calls.push(call.into());
    while store.lock().unwrap().is_stalled {
        thread::sleep(Duration::from_millis(5));
    }
    let mut store = store.lock().unwrap();
    store.authorization = header("authorization: ").into();
    let fault = store.faults.pop_front_if(|(faulty, _)| *faulty == call).map(|(_, fault)| fault);
    let (status, answer) = match fault {
        _ if store.refuses_everyone => refusal(401, "UNAUTHENTICATED", &store.authorization),
        Some(Fault::Status(status)) => (status, json!("busy")),
        Some(Fault::LostAnswer) => return drop(store.answer(call, &body)),
        None => store.answer(call, &body),
    };
    let answer = answer.to_string();
    let headers =
        format!("Retry-After: 0\r\nConnection: close\r\nContent-Length: {}", answer.len());
    let _ = write!(stream, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{answer}");
}

fn refusal(status: u16, code: &str, message: &str) -> (u16, Value) {
    (status, json!({"error_code": code, "message": message}))
}

impl Store {
    fn answer(&mut self, call: &str, body: &[u8]) -> (u16, Value) {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let run = |index: usize| json!({"info": {"run_id": format!("run{index}")}});
        let answer = match call {
            "experiments/get-by-name" if self.has_experiment => {
                json!({"experiment": {"experiment_id": "1"}})
            }
            "experiments/get-by-name" => return refusal(404, "RESOURCE_DOES_NOT_EXIST", ""),
            "experiments/create" if std::mem::replace(&mut self.has_experiment, true) => {
                return refusal(400, "RESOURCE_ALREADY_EXISTS", "");
            }
            "experiments/create" => json!({"experiment_id": "1"}),
            "runs/create" => {
                self.runs.push(request);
                json!({"run": run(self.runs.len() - 1)})
            }
            "runs/search" => {
                let filter = request["filter"].as_str().unwrap();
                let matches =
                    |run: &Value| filter.contains(run["tags"][0]["value"].as_str().unwrap());
                json!({"runs": Vec::from_iter(self.runs.iter().position(matches).map(run))})
            }
            "runs/get" => json!({"run": {"data": {"params": self.params}}}),
            "runs/update" => {
                self.statuses.push(request["status"].as_str().unwrap().into());
                json!({})
            }
            "runs/log-batch" if self.take_batch(&request, body.len()) => json!({}),
            _ => return refusal(400, "INVALID_PARAMETER_VALUE", "against the rules"),
        };
        (200, answer)
    }

    fn take_batch(&mut self, batch: &Value, bytes: usize) -> bool {
        let [metrics, params, tags] =
            ["metrics", "params", "tags"].map(|l| batch[l].as_array().unwrap());
        // A Windows server takes no colon.
        let is_legal = |c: char| c.is_alphanumeric() || "_-./ ".contains(c);
        let mut items = metrics.iter().chain(params).chain(tags);
        let changes = |new: &Value| self.params.iter().any(|p| p["key"] == new["key"] && p != new);
        let is_valid = bytes <= 1_000_000
            && items.clone().count() <= 1000
            && params.len().max(tags.len()) <= 100
            && items.all(|item| item["key"].as_str().unwrap().chars().all(is_legal))
            && metrics.iter().all(|metric| !metric["value"].is_null())
            && params.iter().all(|param| param["value"].is_string() && !changes(param));
        if is_valid {
            for (kept, new) in
                [(&mut self.metrics, metrics), (&mut self.params, params), (&mut self.tags, tags)]
            {
                let unseen: Vec<_> =
                    new.iter().filter(|item| !kept.contains(item)).cloned().collect();
                kept.extend(unseen);
            }
        }
        is_valid
    }

    pub(super) fn points(&self, key: &str) -> Vec<Value> {
        let points = self.metrics.iter().filter(|metric| metric["key"] == key);
        points.map(|metric| json!([metric["step"], metric["value"]])).collect()
    }
}

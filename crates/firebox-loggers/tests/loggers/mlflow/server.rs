//! A stand-in for MLflow on loopback, which checks the real server's rules and can misbehave.

use std::collections::{BTreeMap, VecDeque};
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
    /// The first line and the headers of each request.
    pub(super) heads: Vec<String>,
    pub(super) experiments: Vec<String>,
    pub(super) runs: Vec<Value>,
    pub(super) statuses: Vec<String>,
    pub(super) metrics: Vec<Value>,
    pub(super) params: Vec<Value>,
    pub(super) tags: Vec<Value>,
    /// Each is spent on the next request of its call.
    pub(super) faults: VecDeque<(&'static str, Fault)>,
    pub(super) is_stalled: bool,
    pub(super) refuses_everyone: bool,
    /// What something in front of MLflow answers to every request.
    pub(super) page: Option<(u16, &'static str)>,
    pub(super) lacks_workspaces: bool,
    /// By id, of runs and experiments.
    removed: BTreeMap<String, Removal>,
}

pub(super) enum Fault {
    Status(u16),
    /// The request takes effect, and the connection closes without an answer.
    LostAnswer,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Removal {
    Deleted,
    /// As by `mlflow gc`.
    Purged,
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
    // The target may be a whole address, so the server can stand in for a proxy too.
    let target = head[0].split(' ').nth(1).unwrap();
    let call = target.split_once("/mlflow/").map_or(target, |(_, call)| call);
    let (call, query) = call.split_once('?').unwrap_or((call, ""));
    let asked = query.split_once('=').unwrap_or_default().1;

    store.lock().unwrap().calls.push(call.into());
    while store.lock().unwrap().is_stalled {
        thread::sleep(Duration::from_millis(5));
    }
    let mut store = store.lock().unwrap();
    store.heads.push(head.join("\n"));
    store.authorization = header("authorization: ").into();
    let fault = store.faults.pop_front_if(|(faulty, _)| *faulty == call).map(|(_, fault)| fault);
    let (status, answer) = match fault {
        _ if store.refuses_everyone => refusal(401, "UNAUTHENTICATED", &store.authorization),
        Some(Fault::Status(status)) => (status, json!("busy")),
        Some(Fault::LostAnswer) => return drop(store.answer(call, asked, &body)),
        None => store.answer(call, asked, &body),
    };
    let (status, answer) =
        store.page.map_or((status, answer.to_string()), |(status, text)| (status, text.into()));
    let headers = "Retry-After: 0\r\nLocation: /elsewhere\r\nConnection: close";
    let headers = format!("{headers}\r\nContent-Length: {}", answer.len());
    let _ = write!(stream, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{answer}");
}

fn refusal(status: u16, code: &str, message: &str) -> (u16, Value) {
    (status, json!({"error_code": code, "message": message}))
}

impl Store {
    /// Removes a run or an experiment, and with it all that was logged.
    pub(super) fn remove(&mut self, id: &str, removal: Removal) {
        self.removed.insert(id.into(), removal);
        self.metrics.clear();
        self.tags.clear();
        self.statuses.clear();
    }

    fn answer(&mut self, call: &str, asked: &str, body: &[u8]) -> (u16, Value) {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let run = |index: usize| json!({"info": {"run_id": format!("run{index}")}});
        let name = request["name"].as_str().unwrap_or(asked);
        let named = self.experiments.iter().position(|other| other == name).map(|n| n.to_string());
        let id = request["run_id"].as_str().or(named.as_deref()).unwrap_or(asked);
        let removal = self.removed.get(id).copied();
        let stage = if removal.is_some() { "deleted" } else { "active" };
        let answer = match call {
            _ if removal == Some(Removal::Purged) => {
                return refusal(404, "RESOURCE_DOES_NOT_EXIST", "not found");
            }
            "server-info" if self.lacks_workspaces => return (404, json!("Not Found")),
            "server-info" => json!({"workspaces_enabled": true}),
            "experiments/get-by-name" if named.is_none() => {
                return refusal(404, "RESOURCE_DOES_NOT_EXIST", "");
            }
            "experiments/get-by-name" | "experiments/get" => {
                json!({"experiment": {"experiment_id": id, "lifecycle_stage": stage}})
            }
            "experiments/create" if named.is_some() => {
                return refusal(400, "RESOURCE_ALREADY_EXISTS", "");
            }
            "experiments/create" => {
                self.experiments.push(name.into());
                json!({"experiment_id": (self.experiments.len() - 1).to_string()})
            }
            "runs/create" => {
                self.params.clear();
                self.runs.push(request);
                json!({"run": run(self.runs.len() - 1)})
            }
            "runs/search" => {
                let filter = request["filter"].as_str().unwrap();
                let matches = |&index: &usize| {
                    filter.contains(self.runs[index]["tags"][0]["value"].as_str().unwrap())
                        && (request["run_view_type"] == "ALL"
                            || !self.removed.contains_key(&format!("run{index}")))
                };
                json!({"runs": Vec::from_iter((0..self.runs.len()).rfind(matches).map(run))})
            }
            "runs/get" => {
                let created = &self.runs[id.strip_prefix("run").unwrap().parse::<usize>().unwrap()];
                let info = json!({
                    "lifecycle_stage": stage,
                    "experiment_id": created["experiment_id"],
                    "run_name": created["run_name"],
                    "status": self.statuses.last(),
                });
                let latest = self.metrics.iter().map(|metric| (metric["key"].as_str(), metric));
                let metrics = Vec::from_iter(BTreeMap::from_iter(latest).into_values());
                json!({"run": {"info": info, "data": {"params": self.params, "metrics": metrics}}})
            }
            _ if removal.is_some() => return refusal(400, "INVALID_PARAMETER_VALUE", "not active"),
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

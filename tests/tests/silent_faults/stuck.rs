//! A signal must end a run that is stuck. Each case is a process, and they wait side by side.

use std::env;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use firebox::checkpoint::Saved;
use firebox::prelude::*;
use firebox::{Host, Result};

const PLACE: &str = "FIREBOX_TEST_STUCK_IN";
const STUCK: &str = "stuck now";

fn hang() {
    println!("{STUCK}");
    loop {
        std::thread::park();
    }
}

/// Items from 0 to 19, of which the one with `index` never comes.
fn stuck_at(index: u64, workers: usize) -> Loader<u64, Vec<u64>> {
    let loader = Loader::new(Vec::from_iter(0..20), 1).workers(workers);
    loader.augment(move |item, _| {
        if item == index {
            hang();
        }
        item
    })
}

#[test]
#[ignore = "not a test, but the program that the other starts"]
fn main() -> Result<()> {
    let Ok(place) = env::var(PLACE) else { return Ok(()) };
    let engine = || Engine::new(Host::new(), 0u64, |_, _: &Vec<u64>| Ok(()));
    let mut trainer = engine().with(Checkpoint::in_dir(".").every(2))?;
    let data = match place.as_str() {
        "a worker" => stuck_at(5, 1),
        "the data" => stuck_at(5, 0),
        "a validation" => {
            trainer.attach(Validate::new(engine(), stuck_at(1, 1), |_| 0).every_iterations(5))?;
            stuck_at(99, 0)
        }
        // The run itself can stop, but must not wait for the worker afterwards.
        _ => {
            let pause = |_: &mut firebox::Cx<'_, _, _, _, _>| {
                std::thread::sleep(Duration::from_secs(2));
                Ok(())
            };
            trainer.on(ITERATION_COMPLETED.after(3), pause)?;
            stuck_at(9, 3)
        }
    };
    trainer.run(data, Limit::epochs(1)).map(drop)
}

#[expect(unsafe_code, reason = "the standard library cannot send SIGTERM")]
fn terminate_once_stuck(child: &mut Child) {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(STUCK)), "the child has ended");
    // SAFETY: the call has no preconditions.
    assert_eq!(unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) }, 0);
}

#[test]
fn sigterm_ends_a_stuck_run_and_leaves_a_whole_checkpoint() {
    let places = ["a worker", "the data", "a validation", "a worker that is ahead"];
    let children = places.map(|place| {
        let run = tempfile::tempdir().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "stuck::main", "--ignored", "--nocapture"]).env(PLACE, place);
        let mut child =
            command.current_dir(&run).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        terminate_once_stuck(&mut child);
        (place, run, child)
    });
    let began = Instant::now();
    let ends = children.map(|(place, run, mut child)| {
        // Far more than the stated time, which a busy machine must not turn into a failure.
        while child.try_wait().unwrap().is_none() && began.elapsed() < Duration::from_secs(90) {
            std::thread::sleep(Duration::from_millis(50));
        }
        child.kill().unwrap();
        (place, run, child.wait().unwrap())
    });
    for (place, run, status) in ends {
        assert!(status.success() || status.signal() == Some(libc::SIGTERM), "{place}: {status}");
        Saved::latest(&run).unwrap().verify().unwrap();
    }
}

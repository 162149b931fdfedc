use std::fs::{self, File};
use std::path::Path;

use firebox_runs::Runs;
use firebox_runs::dashboard::Dashboard;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode::{Char, Down, Left, Right};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{write, write_events};

/// A live run, whose lock the result holds, and a failed one.
fn two_runs() -> (TempDir, File, Dashboard) {
    let root = tempdir().unwrap();
    for (run, speed, status) in [("fast", 0.03, "running"), ("slow\x1b[2J", 0.01, "failed")] {
        let row = |step: i32| {
            let loss = (-speed * f64::from(step)).exp() * (1.0 + f64::from(step % 3) / 5.0);
            let validation =
                if step % 40 == 0 { format!("{:.3}", loss + 0.1) } else { String::new() };
            format!(
                "{step},{loss:.4},{validation},0.001,{}\n",
                if step == 7 { "nan" } else { "0.5" }
            )
        };
        let rows = String::from_iter((1..=200).map(row));
        write(
            &root,
            &format!("{run}/metrics.csv"),
            format!("step,loss,val/loss,lr,accuracy\n{rows}"),
        );
        let report = json!({
            "version": 1, "status": status, "reason": "the power is out", "iteration": 200, "epoch": 2,
            "progress": 0.4, "seconds_left": 75.0, "iterations_per_second": 4.0, "samples_per_second": 128.0,
            "memory_bytes": 3e8 as u64, "warnings": ["the data has no batch for epoch 1"],
        });
        write(&root, &format!("{run}/.firebox-status"), report.to_string());
    }
    let lock = File::create(root.path().join("fast/.firebox-live")).unwrap();
    lock.lock().unwrap();
    let dashboard = Dashboard::new(Runs::find(root.path()).unwrap());
    (root, lock, dashboard)
}

fn screen(dashboard: &Dashboard, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| dashboard.draw(frame)).unwrap();
    let lines = terminal.backend().buffer().content.chunks(usize::from(width).max(1));
    lines
        .map(|line| {
            String::from_iter(line.iter().map(|cell| cell.symbol())).trim_end().to_owned() + "\n"
        })
        .collect()
}

/// `UPDATE_SNAPSHOTS=1` writes the file anew.
#[track_caller]
fn assert_snapshot(name: &str, screen: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/snapshots/{name}.txt"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&path, screen).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == screen, "`{name}` is now:\n{screen}");
}

#[test]
fn each_view_is_as_in_its_snapshot() {
    let (_root, _lock, mut dashboard) = two_runs();
    assert_snapshot("at_first", &screen(&dashboard, 80, 24));
    assert_snapshot("large", &screen(&dashboard, 130, 36));
    [Char('s'), Char('s'), Char('l'), Char('o'), Right, Left]
        .into_iter()
        .for_each(|key| dashboard.press(key));
    assert_snapshot("alone_smooth_and_log", &screen(&dashboard, 80, 24));
    [Down, Char(' '), Char('w')].into_iter().for_each(|key| dashboard.press(key));
    assert_snapshot("warnings", &screen(&dashboard, 80, 24));
}

#[test]
fn any_size_and_any_key_can_be_drawn_with_runs_or_without() {
    let (root, _lock, mut dashboard) = two_runs();
    for is_gone in [false, true] {
        for key in [Char('l'), Left, Left, Char('s'), Down, Char('o'), Char(' '), Char('w')] {
            dashboard.press(key);
            for (width, height) in [(0, 0), (1, 1), (9, 40), (80, 3), (30, 10), (200, 60)] {
                screen(&dashboard, width, height);
            }
        }
        assert_eq!(screen(&dashboard, 80, 24).starts_with("No run in"), is_gone);
        root.path()
            .read_dir()
            .unwrap()
            .for_each(|run| fs::remove_dir_all(run.unwrap().path()).unwrap());
        dashboard.refresh();
    }
}

#[test]
fn it_follows_a_log_that_grows_is_rewound_and_is_rewritten() {
    let root = tempdir().unwrap();
    let mut dashboard = Dashboard::new(Runs::find(root.path()).unwrap());
    let mut shown = |run: usize| {
        dashboard.refresh();
        let screen = screen(&dashboard, 80, 24);
        assert_eq!(screen, self::screen(&Dashboard::new(Runs::find(root.path()).unwrap()), 80, 24));
        Vec::from_iter(screen.lines().nth(run).unwrap().split_whitespace().skip(3)).join(" ")
    };
    for (table, expected) in [
        ("step,loss\n1,5\n2,", "1 5"),
        ("step,loss\n1,5\n2,4\n3,3\n", "3 3"),
        ("step,loss\n1,5\n", "1 5"),
        ("step,loss\n1,6\n", "1 6"),
        ("step,val/loss,loss\n1,,6\n2,8,7\n", "2 7 8"),
    ] {
        write(&root, "a/metrics.csv", table);
        assert_eq!(shown(1), expected);
    }
    for (file, losses, expected) in [
        (1, &[(1, 5.0)][..], "1 5"),
        (1, &[(1, 5.0), (2, 9.0), (3, 9.0)], "3 9"),
        (2, &[(2, 4.0)], "2 4"),
        (1, &[(1, 3.0)], "2 4"),
    ] {
        write_events(&root, &format!("b/events.out.tfevents.{file}"), losses);
        assert_eq!(shown(2), expected);
    }
}

#[test]
fn it_does_not_read_again_what_it_has() {
    let root = tempdir().unwrap();
    let rows =
        |steps: std::ops::Range<u32>| String::from_iter(steps.map(|step| format!("{step},1\n")));
    let table = |middle: &str, end| {
        format!("step,loss\n{}5000,{middle}\n{}", rows(0..5000), rows(5001..end))
    };
    write(&root, "metrics.csv", table("1", 9000));
    let mut dashboard = Dashboard::new(Runs::find(root.path()).unwrap());
    write(&root, "metrics.csv", table("x", 9100));
    dashboard.refresh();
    let screen = screen(&dashboard, 80, 24);
    assert!(screen.contains("step 9099") && screen.contains("no warnings"), "{screen}");
}

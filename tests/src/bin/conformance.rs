//! Replays files of recorded cases. `cargo xtask conformance` runs it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use firebox_tests::{Verdict, engine_cases, metric_cases};

#[derive(Parser)]
struct Options {
    kind: Kind,
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Engine,
    Metrics,
}

fn main() -> ExitCode {
    let Options { kind, files } = Options::parse();
    let (mut passed, mut failed) = (0, 0);
    for file in files {
        let verdicts = match kind {
            Kind::Engine => engine_cases::replay_file(&file),
            Kind::Metrics => metric_cases::replay_file(&file),
        };
        // A file that checks nothing must not pass.
        let unread = |why| vec![Verdict { name: "the file".into(), failure: Some(why) }];
        let verdicts = match verdicts {
            Ok(verdicts) if verdicts.is_empty() => unread("it holds no case".into()),
            Ok(verdicts) => verdicts,
            Err(error) => unread(format!("{error:#}")),
        };
        for Verdict { name, failure } in verdicts {
            match failure {
                None => passed += 1,
                Some(failure) => {
                    println!("FAILED {}: {name}: {failure}", file.display());
                    failed += 1;
                }
            }
        }
    }
    println!("{passed} passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0))
}

//! firebox's chores: `cargo xtask --help`.

mod bench;
mod cargo;
mod ci;
mod comparison;
mod compat;
mod conformance;
mod finetune;
mod fuzz;
mod interop;
mod job;
mod lint;
mod package_check;
mod parity;
mod pretrain;
mod process;
mod python;
mod release;
mod semver;
mod side_by_side;
mod test;
mod tools;
mod train;

use std::process::ExitCode;

use clap::Parser;

/// firebox's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Train(train::Train),
    Pretrain(pretrain::Pretrain),
    Finetune(finetune::Finetune),
    Test(test::Test),
    Lint(lint::Lint),
    Ci(ci::Ci),
    Conformance(conformance::Conformance),
    Interop(interop::Interop),
    Parity(parity::Parity),
    Bench(bench::Bench),
    Fuzz(fuzz::Fuzz),
    Compat(compat::Compat),
    PackageCheck(package_check::PackageCheck),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Train(task) => task.run(),
        Task::Pretrain(task) => task.run(),
        Task::Finetune(task) => task.run(),
        Task::Test(task) => task.run(),
        Task::Lint(task) => task.run(),
        Task::Ci(task) => task.run(),
        Task::Conformance(task) => task.run(),
        Task::Interop(task) => task.run(),
        Task::Parity(task) => task.run(),
        Task::Bench(task) => task.run(),
        Task::Fuzz(task) => task.run(),
        Task::Compat(task) => task.run(),
        Task::PackageCheck(task) => task.run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

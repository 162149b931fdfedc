//! Building and starting an example, with the options that xtask does not need passed on to it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser, ValueEnum};

use crate::cargo::{Build, DATA_FEATURES, Profile};
use crate::process::{quiet_mesa, require};

/// All words after the task's name. clap cannot pick some options from among unknown ones.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Words {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// These options say how the job is built and started. All others are the job's own.
#[derive(Debug, Parser)]
#[command(disable_help_flag = true, no_binary_name = true, help_template = "{about}\n\n{options}")]
pub(crate) struct Launch {
    /// Where Burn computes.
    #[arg(long, value_enum, default_value_t = Backend::Flex)]
    backend: Backend,
    /// Trains in N processes under mpirun, with the same global batch size.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=32))]
    ranks: u16,
    /// Builds as users would: optimised, with fusion and autotune. The build takes far longer.
    #[arg(long)]
    release: bool,
    #[arg(skip)]
    passed_on: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Backend {
    Flex,
    Ndarray,
    Wgpu,
    Cuda,
    Burn021Ndarray,
    Burn021Wgpu,
}

impl Words {
    /// Ends the process, as clap does, if one of xtask's options is wrong.
    pub(crate) fn launch(self) -> Launch {
        Launch::of(self.words).unwrap_or_else(|error| error.exit())
    }
}

impl Launch {
    pub(crate) fn of(words: impl IntoIterator<Item: Into<OsString>>) -> Result<Self, clap::Error> {
        let (options, mut words) = (Self::command(), words.into_iter().map(Into::into));
        let (mut own, mut passed_on) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let name = text.strip_prefix("--").and_then(|rest| rest.split('=').next());
            match options.get_arguments().find(|option| name.is_some() && option.get_long() == name)
            {
                Some(option) if option.get_action().takes_values() && !text.contains('=') => {
                    own.extend([word].into_iter().chain(words.next()));
                }
                Some(_) => own.push(word),
                None => passed_on.push(word),
            }
        }
        Ok(Self { passed_on, ..Self::try_parse_from(own)? })
    }

    /// Its name is that of its feature.
    pub(crate) fn backend(&self) -> String {
        self.backend.to_possible_value().unwrap_or_default().get_name().into()
    }

    /// Like [`job`](Self::job), for an example that reads all kinds of data on Burn's default device.
    pub(crate) fn job_on_data(&self, example: &str) -> Result<Command> {
        let backend = self.backend();
        ensure!(!backend.starts_with("burn021"), "this job is written for Burn 0.22 only");
        let mut job = self.job(example, DATA_FEATURES)?;
        job.env("BURN_DEVICE", backend);
        Ok(job)
    }

    /// Builds `example` with the backend and `features`, and returns the command that runs it.
    pub(crate) fn job(&self, example: &str, features: &[&str]) -> Result<Command> {
        let wants_help = self.passed_on.iter().any(|word| word == "--help" || word == "-h");
        if wants_help {
            // The job prints its own options, once it is built.
            println!("{}", Self::command().render_help());
        }
        let backend = self.backend();
        let mut features = [&[backend.as_str()], features].concat();
        if self.release {
            features.extend(["fusion", "autotune"]);
        }
        let mut launcher = None;
        if self.ranks > 1 && !wants_help {
            features.push("mpi");
            launcher = Some(mpirun(self.ranks)?);
        }
        let profile = match self.backend {
            _ if self.release => Profile::Release,
            Backend::Burn021Ndarray => Profile::FastExamples,
            _ => Profile::Dev,
        };
        let program = Build::with(&features).profile(profile).example(example)?;
        let mut command = match launcher {
            Some(mut launcher) => {
                launcher.arg(program);
                launcher
            }
            None => Command::new(program),
        };
        quiet_mesa(&mut command);
        command.args(&self.passed_on);
        Ok(command)
    }
}

/// Open MPI's launcher for `ranks` processes on this machine.
pub(crate) fn mpirun(ranks: u16) -> Result<Command> {
    let remedy = "on Debian, `apt install libopenmpi-dev openmpi-bin libclang-dev`";
    let mut command = Command::new(require("mpirun", remedy)?);
    command.args(["-n", &ranks.to_string(), "--oversubscribe", "--bind-to", "none"]);
    command.args(["--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"]);
    // Containers often have no other user.
    command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        command.env("RAYON_NUM_THREADS", (cores / usize::from(ranks)).max(1).to_string());
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_own_options_are_picked_from_anywhere_and_the_rest_keeps_its_order() {
        let words = "--data a:2 --ranks 3 --data=b --release --backend=wgpu --ranks-x -h";
        let launch = Launch::of(words.split(' ')).unwrap();
        assert_eq!((launch.ranks, launch.release, launch.backend()), (3, true, "wgpu".into()));
        assert_eq!(launch.passed_on, ["--data", "a:2", "--data=b", "--ranks-x", "-h"]);
    }

    #[test]
    fn a_wrong_option_of_its_own_is_refused() {
        for words in ["--ranks 0", "--steps 3 --ranks", "--backend tpu"] {
            assert!(Launch::of(words.split(' ')).is_err(), "{words}");
        }
    }
}

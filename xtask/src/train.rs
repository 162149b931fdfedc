use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::cargo::{Build, Profile};
use crate::process::{Run, quiet_mesa, require};

/// Trains a network on the digits or on Fashion-MNIST, and prints its held-out accuracy.
#[derive(Parser)]
pub(crate) struct Train {
    /// Where Burn computes.
    #[arg(long, value_enum, default_value_t = Backend::Flex)]
    backend: Backend,
    /// The data set [default: digits].
    #[arg(long, value_parser = ["digits", "fashion-mnist"])]
    data: Option<String>,
    /// The folder that holds the data set's files.
    #[arg(long, value_name = "DIR")]
    data_dir: Option<OsString>,
    /// The network [default: cnn].
    #[arg(long, value_parser = ["mlp", "cnn"])]
    model: Option<String>,
    /// How many epochs to train [default: 12 for the digits, 5 for Fashion-MNIST].
    #[arg(long, value_name = "N")]
    epochs: Option<OsString>,
    /// The seed of all randomness [default: 0].
    #[arg(long, value_name = "N")]
    seed: Option<OsString>,
    /// The folder for the summary, logs and checkpoints [default: runs/train].
    #[arg(long, value_name = "DIR")]
    out: Option<OsString>,
    /// Saves a checkpoint every N iterations. The same command then resumes the run.
    #[arg(long, value_name = "N")]
    checkpoint_every: Option<OsString>,
    /// Trains in N processes under mpirun, with the same global batch size.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=32))]
    ranks: u16,
    /// Profiles some steps into DIR/profile.etdp.
    #[arg(long)]
    profile: bool,
    /// Builds as users would: optimised, with fusion and autotune. The build takes far longer.
    #[arg(long)]
    release: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Flex,
    Ndarray,
    Wgpu,
    Cuda,
    Burn021Ndarray,
    Burn021Wgpu,
}

impl Train {
    /// Runs the main job as `cargo xtask train <options>` would.
    pub(crate) fn with(options: impl IntoIterator<Item = impl Into<OsString>>) -> Result<()> {
        let words =
            [OsString::from("train")].into_iter().chain(options.into_iter().map(Into::into));
        Self::try_parse_from(words)?.command()?.run()
    }

    pub(crate) fn run(self) -> Result<()> {
        self.command()?.hand_over()
    }

    fn command(self) -> Result<Command> {
        // A backend's name is that of its feature.
        let backend = self.backend.to_possible_value().unwrap_or_default();
        let backend = backend.get_name();
        let mut features = vec![backend];
        if self.release {
            features.extend(["fusion", "autotune"]);
        }
        let mut launcher = None;
        if self.ranks > 1 {
            features.push("mpi");
            launcher = Some(mpirun(self.ranks)?);
        }
        let example = if backend.starts_with("burn021") { "train021" } else { "train" };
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
        command.args(["--backend", backend]).args(self.profile.then_some("--profile"));
        for (name, value) in [
            ("--data=", self.data.map(OsString::from)),
            ("--data-dir=", self.data_dir),
            ("--model=", self.model.map(OsString::from)),
            ("--epochs=", self.epochs),
            ("--seed=", self.seed),
            ("--out=", self.out),
            ("--checkpoint-every=", self.checkpoint_every),
        ] {
            command.args(value.map(|value| OsString::from_iter([name.into(), value])));
        }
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

//! Each case is a real process with just the given variables.

use firebox_dist::{Communicator, World, rank_zero_call};

use crate::launch::{Outcome, as_child, child};

fn with_variables(variables: &str) -> Outcome {
    let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    Outcome::of(child().envs(pairs))
}

fn print_world() {
    as_child(|| {
        let world = World::current()?;
        println!("[{world}, local {:?}]", world.local_rank());
        Ok(())
    });
}

#[track_caller]
fn check(variables: &str, expected: &str) {
    print_world();
    let outcome = with_variables(variables);
    outcome.assert_finished(1);
    assert!(outcome.text.contains(&format!("[{expected}]")), "{}", outcome.text);
}

#[track_caller]
fn check_refused(variables: &str, message: &str) {
    print_world();
    with_variables(variables).assert_failed_with(message);
}

const ALONE: &str = "rank 0 of 1 (no launcher), local Some(0)";
const TORCHRUN: &str = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1";
const OPEN_MPI: &str = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_RANK=0";
const SLURM_TASK_0: &str = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=2 SLURM_LOCALID=0";
const SLURM_SHELL: &str = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_LOCALID=0";
const SBATCH: &str = "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_LOCALID=0 SLURM_STEP_ID=0";

#[test]
fn each_launcher_is_read() {
    check("", ALONE);
    check(TORCHRUN, "rank 5 of 8 (torchrun), local Some(1)");
    check(OPEN_MPI, "rank 3 of 6 (Open MPI), local Some(0)");
    check("PMI_RANK=2 PMI_SIZE=4 MPI_LOCALRANKID=1", "rank 2 of 4 (PMI), local Some(1)");
    check(
        "SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=2",
        "rank 6 of 7 (Slurm), local Some(2)",
    );
}

#[test]
fn the_rarer_launchers_are_read() {
    check(
        "FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4 FLUX_TASK_LOCAL_ID=1",
        "rank 3 of 4 (Flux), local Some(1)",
    );
    for prefix in ["MV2_COMM_WORLD", "JSM_NAMESPACE"] {
        check(
            &format!("{prefix}_RANK=3 {prefix}_SIZE=4 {prefix}_LOCAL_RANK=1"),
            "rank 3 of 4 (another launcher of MPI), local Some(1)",
        );
    }
}

#[test]
fn a_rank_without_a_size_is_not_alone() {
    let names = "PMIX_RANK PALS_RANKID ALPS_APP_PE PMI_ID MP_CHILD MPI_RANKID MPIRUN_RANK";
    for name in names.split(' ') {
        check_refused(&format!("{name}=0"), &format!("{name} is 0, but no variable tells"));
    }
    check_refused(&format!("PALS_RANKID=1 {SBATCH}"), "PALS_RANKID is 1, but no variable tells");
    check_refused("PMIX_RANK=first", r#"PMIX_RANK is "first""#);
    check_refused("SLURM_PROCID=3 SLURM_NTASKS=4", "SLURM_STEP_NUM_TASKS is not set");
}

#[test]
fn a_rank_without_a_size_takes_it_from_another_launcher() {
    check(&format!("PMIX_RANK=0 {SLURM_TASK_0}"), "rank 0 of 2 (Slurm), local Some(0)");
    check(&format!("PMIX_RANK=0 {SLURM_SHELL}"), "rank 0 of 1 (Slurm), local Some(0)");
    check(
        "PALS_RANKID=5 PALS_LOCAL_RANKID=1 PMI_RANK=5 PMI_SIZE=8",
        "rank 5 of 8 (PMI), local Some(1)",
    );
}

#[test]
fn a_world_of_one_does_not_hide_the_other_ranks() {
    let stale = "RANK=0 WORLD_SIZE=1";
    check_refused(&format!("{stale} {OPEN_MPI}"), "but OMPI_COMM_WORLD_SIZE is 6");
    check_refused(&format!("{stale} FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2"), "but FLUX_JOB_SIZE is 2");
    check_refused(&format!("{stale} PALS_RANKID=0"), "but PALS_RANKID is 0");
    check_refused(&format!("{SLURM_SHELL} PMIX_RANK=2"), "but PMIX_RANK is 2");
    check(&format!("{stale} {SBATCH}"), "rank 0 of 1 (torchrun), local Some(0)");
    check(&format!("{stale} {SLURM_SHELL} PMIX_RANK=0"), "rank 0 of 1 (torchrun), local Some(0)");
    check(
        &format!("FIREBOX_RANK=0 FIREBOX_WORLD_SIZE=1 {stale} {OPEN_MPI} PMIX_RANK=3"),
        "rank 0 of 1 (explicit settings), local None",
    );
}

#[test]
fn a_job_of_one_in_a_later_task_of_a_larger_job_is_a_warning() {
    as_child(|| Communicator::from_env().map(|alone| assert_eq!(alone.size(), 1)));
    let warnings = |task: usize| {
        let outer = format!("SLURM_PROCID={task} PMIX_RANK={task} SLURM_STEP_NUM_TASKS=4");
        let outcome = with_variables(&format!("PMI_RANK=0 PMI_SIZE=1 {outer}"));
        outcome.assert_finished(1);
        outcome.text.matches("runs alone, though SLURM_PROCID is").count()
    };
    assert_eq!([warnings(0), warnings(2)], [0, 1]);
}

#[test]
fn explicit_settings_come_before_any_launcher() {
    check(
        &format!("{TORCHRUN} {OPEN_MPI} FIREBOX_RANK=2 FIREBOX_WORLD_SIZE=3 FIREBOX_LOCAL_RANK=2"),
        "rank 2 of 3 (explicit settings), local Some(2)",
    );
}

#[test]
fn the_innermost_of_nested_launchers_counts() {
    let mpirun_of_one = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1";
    check(&format!("{SLURM_TASK_0} {TORCHRUN}"), "rank 5 of 8 (torchrun), local Some(1)");
    check(&format!("{mpirun_of_one} {TORCHRUN}"), "rank 5 of 8 (torchrun), local Some(1)");
    check(&format!("{SLURM_TASK_0} {OPEN_MPI}"), "rank 3 of 6 (Open MPI), local Some(0)");
    check(&format!("PMI_RANK=0 PMI_SIZE=2 {OPEN_MPI}"), "rank 3 of 6 (Open MPI), local Some(0)");
}

#[test]
fn a_leftover_variable_yields_to_a_whole_family() {
    for leftover in ["RANK=7", "RANK=seven", "WORLD_SIZE=2", "LOCAL_RANK=4"] {
        check(&format!("{leftover} {OPEN_MPI}"), "rank 3 of 6 (Open MPI), local Some(0)");
    }
}

#[test]
fn a_batch_script_without_srun_is_alone() {
    check(SBATCH, ALONE);
}

#[test]
fn the_size_under_slurm_is_that_of_the_step() {
    check(
        "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=16 SLURM_LOCALID=1",
        "rank 1 of 2 (Slurm), local Some(1)",
    );
}

#[test]
fn slurm_gives_a_missing_local_rank_only_to_its_own_task() {
    let pmi2 = "PMI_RANK=5 PMI_SIZE=8 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1";
    check(&format!("{pmi2} SLURM_PROCID=5"), "rank 5 of 8 (PMI), local Some(1)");
    check(&format!("{pmi2} SLURM_PROCID=0"), "rank 5 of 8 (PMI), local None");
}

#[test]
fn families_do_not_lend_each_other_numbers() {
    check(&format!("RANK=1 WORLD_SIZE=2 {OPEN_MPI}"), "rank 1 of 2 (torchrun), local None");
    check(
        "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_NODE_RANK=1 LOCAL_RANK=0",
        "rank 1 of 2 (Open MPI), local None",
    );
}

#[test]
fn the_first_rank_of_another_machine_is_not_rank_zero() {
    as_child(|| rank_zero_call(|| panic!("a second writer")).map(drop));
    with_variables("RANK=4 WORLD_SIZE=8 LOCAL_RANK=0").assert_finished(1);
}

#[test]
fn a_half_set_family_is_an_error_that_names_what_is_missing() {
    check_refused("RANK=1", "WORLD_SIZE is not set, though RANK is");
    check_refused("WORLD_SIZE=2", "RANK is not set, though WORLD_SIZE is");
    check_refused("LOCAL_RANK=0", "RANK is not set, though LOCAL_RANK is");
    check_refused("FIREBOX_RANK=0", "FIREBOX_WORLD_SIZE is not set");
    check_refused("OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE is not set");
    check_refused("PMI_SIZE=2", "PMI_RANK is not set");
    check_refused("SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID is not set");
    check_refused(&format!("RANK=1 {SBATCH}"), "WORLD_SIZE is not set");
}

#[test]
fn a_malformed_number_is_an_error_that_names_its_variable() {
    check_refused("RANK=one WORLD_SIZE=2", r#"RANK is "one""#);
    check_refused("RANK=-1 WORLD_SIZE=2", r#"RANK is "-1""#);
    check_refused("RANK= WORLD_SIZE=2", r#"RANK is """#);
    check_refused("RANK=0 WORLD_SIZE=99999999999999999999", r#"WORLD_SIZE is "9999"#);
    check_refused("RANK=0 WORLD_SIZE=0", "WORLD_SIZE is 0");
    check_refused("RANK=2 WORLD_SIZE=2", "RANK is 2, but must be below WORLD_SIZE=2");
    check_refused("RANK=0 WORLD_SIZE=2 LOCAL_RANK=0.0", r#"LOCAL_RANK is "0.0""#);
    check_refused("RANK=0 WORLD_SIZE=2 LOCAL_RANK=2", "LOCAL_RANK is 2");
    check_refused(&format!("RANK=x WORLD_SIZE=2 {OPEN_MPI}"), r#"RANK is "x""#);
}

#[cfg(unix)]
#[test]
fn a_variable_that_is_not_text_is_an_error() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    print_world();
    let rank = OsStr::from_bytes(b"\xff");
    Outcome::of(child().env("RANK", rank).env("WORLD_SIZE", "2")).assert_failed_with("RANK is");
}

#[test]
fn several_ranks_with_no_transport_is_an_error() {
    as_child(|| Communicator::from_env().map(|alone| assert_eq!(alone.size(), 1)));
    let no_transport = "there is no transport to the other ranks";
    with_variables(TORCHRUN).assert_failed_with(no_transport);
    with_variables(&format!("{TORCHRUN} {OPEN_MPI}"))
        .assert_failed_with("RANK and WORLD_SIZE disagree with rank 3 of 6 (Open MPI)");
    if !cfg!(feature = "mpi") {
        with_variables("PMIX_RANK=0").assert_failed_with("(PMIx, by PMIX_RANK), but there is no");
        with_variables(OPEN_MPI).assert_failed_with(no_transport);
        with_variables(SLURM_TASK_0).assert_failed_with("feature `mpi`");
    }
    for alone in ["", SBATCH, "RANK=0 WORLD_SIZE=1"] {
        with_variables(alone).assert_finished(1);
    }
}

#[test]
fn the_timeout_comes_from_the_environment() {
    as_child(|| Communicator::from_env().map(|ours| println!("[{:?}]", ours.timeout())));
    assert!(with_variables("").text.contains("[600s]"));
    assert!(with_variables("FIREBOX_TIMEOUT_SECS=2.5").text.contains("[2.5s]"));
    for bad in ["0", "-1", "soon", "NaN", "inf", ""] {
        with_variables(&format!("FIREBOX_TIMEOUT_SECS={bad}"))
            .assert_failed_with(&format!("FIREBOX_TIMEOUT_SECS is {bad:?}"));
    }
}

#[test]
fn the_manuals_slurm_script_gives_srun_the_cpus() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/distributed.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let srun = manual.lines().find(|line| line.starts_with("srun ")).unwrap();
    assert!(srun.contains("--cpus-per-task=$SLURM_CPUS_PER_TASK"), "{srun}");
}

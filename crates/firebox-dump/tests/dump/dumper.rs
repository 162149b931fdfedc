use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use firebox_core::testing::LineModel;
use firebox_core::{
    Backend, DType, Error, Host, HostTensor, Model, Persist, Record, Result, Weights,
};
use firebox_dist::Communicator;
use firebox_dump::{DumpConfig, Dumper, Side, Status};
use tempfile::TempDir;

use crate::{dumped, listed, ramp};

/// A device that cannot be read.
#[derive(Clone, Debug)]
struct Sealed;

impl Backend for Sealed {
    type Tensor = HostTensor;

    fn name(&self) -> String {
        "sealed".into()
    }

    fn seed(&self, _: u64) {}

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn upload(&self, tensor: &HostTensor) -> Result<HostTensor> {
        Ok(tensor.clone())
    }

    fn read_many(&self, _: &[HostTensor]) -> Result<Vec<HostTensor>> {
        Err(Error::new("the device was read"))
    }
}

fn dumper(config: DumpConfig) -> Dumper<Host> {
    Dumper::new(Host::new(), config).unwrap()
}

fn steps_and_names(dir: &Path) -> Vec<String> {
    listed(dir).iter().map(|row| format!("{}:{}", row.step.unwrap(), row.name)).collect()
}

#[test]
fn every_type_reads_back_bit_for_bit() {
    for &dtype in DType::ALL {
        let tensor = HostTensor::from_bytes(dtype, [2, 1], vec![1; 2 * dtype.size()]).unwrap();
        let dir = dumped(|dumper| dumper.dump("x", tensor.clone()).unwrap());
        assert_eq!(Side::open(&dir).unwrap().load("x").unwrap(), tensor);
    }
}

#[test]
fn a_dump_is_safetensors_with_its_tags_as_metadata() {
    let dir = dumped(|dumper| dumper.dump_tagged("x", ramp(&[2]), &[("step", &"mine")]).unwrap());
    let bytes =
        fs::read(dir.path().join("step=0___rank=0___dump_index=1___name=x.safetensors")).unwrap();
    let (_, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    let metadata = header.metadata().as_ref().unwrap();
    assert_eq!((&*metadata["step"], &*metadata["firebox.name"]), ("mine", "x"));
    assert_eq!(header.info("value").unwrap().shape, [2]);
}

#[test]
fn context_sticks_until_removed_and_a_call_overrides_it() {
    let dir = dumped(|dumper| {
        dumper.clone().set_context("layer", 1);
        dumper.dump("a", 0.0f32).unwrap();
        dumper.dump_tagged("b", 0.0f32, &[("layer", &7)]).unwrap();
        dumper.step();
        dumper.dump("c", 0.0f32).unwrap();
        dumper.remove_context("layer");
        dumper.dump("d", 0.0f32).unwrap();
        assert!(dumper.dump_tagged("e", 0.0f32, &[("firebox.name", &"f")]).is_err());
    });
    let layers: Vec<_> = listed(&dir).iter().map(|row| row.tags.get("layer").cloned()).collect();
    assert_eq!(layers, [Some("1".into()), Some("7".into()), Some("1".into()), None]);
}

#[test]
fn any_name_stays_in_the_folder_and_comes_back_whole() {
    let long = "é".repeat(5000);
    let names =
        ["../../up", "/abs", "a/b", "a\\b", "a___step=9", "..", "", "\0\n", "__metadata__", &long];
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("a/b");
    let dumper = dumper(DumpConfig::in_dir(&dir));
    for name in names {
        dumper.dump_tagged(name, 1.0f32, &[(name, &name)]).unwrap();
    }
    assert_eq!(Vec::from_iter(Side::open(&dir).unwrap().names()), names);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), names.len() + 1, "the dumps and the mark");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert!(listed(&dir).iter().all(|row| row.status == Status::Pass && row.step == Some(0)));
}

#[test]
fn what_is_not_wanted_is_not_read() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("dumps");
    Dumper::<Sealed>::disabled().dump("wanted", 1.0f32).unwrap();
    let dumper = Dumper::new(Sealed, DumpConfig::in_dir(&dir).filter("^want").steps(1..2)).unwrap();
    dumper.dump("wanted", 1.0f32).unwrap();
    dumper.step();
    dumper.dump("unwanted", 1.0f32).unwrap();
    assert!(!dir.exists());
    let error = dumper.dump("wanted", 1.0f32).unwrap_err();
    assert_eq!(error.to_string(), "cannot dump `wanted`: the device was read");
    dumper.step();
    dumper.dump("wanted", 1.0f32).unwrap();
}

#[test]
fn a_model_is_dumped_by_path() {
    let model = LineModel::new(Host::new(), 2.0, 0.0);
    let dir = dumped(|dumper| {
        dumper.dump_weights("", &model).unwrap();
        dumper
            .dump_gradients("", &model.backward(model.module().loss(&[(3.0, 5.0)])).unwrap())
            .unwrap();
    });
    let side = Side::open(&dir).unwrap();
    assert_eq!(side.names().len(), 5);
    assert_eq!(side.load("param__slope").unwrap().to_f64s(), [2.0]);
    assert_eq!(side.load("grad__param__slope").unwrap().to_f64s(), [6.0]);
}

#[test]
fn ranks_share_a_folder() {
    let dir = tempfile::tempdir().unwrap();
    let run = |ranks| {
        let config = DumpConfig::in_dir(dir.path()).overwrite(true);
        Communicator::run_threads(ranks, |_| dumper(config.clone()).dump("x", 1.0f32)).unwrap();
        listed(&dir).iter().map(|row| row.rank.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(run(3), [0, 1, 2]);
    assert_eq!(run(2), [0, 1]);
}

#[test]
fn an_earlier_run_is_neither_lost_nor_mixed_in_unasked() {
    let dir = dumped(|dumper| dumper.dump("old", 1.0f32).unwrap());
    fs::write(dir.path().join("notes.txt"), "mine").unwrap();
    let error = dumper(DumpConfig::in_dir(dir.path())).dump("new", 1.0f32).unwrap_err();
    assert!(error.to_string().contains("FIREBOX_DUMP_OVERWRITE"), "{error}");
    assert_eq!(steps_and_names(dir.path()), ["0:old"]);

    dumper(DumpConfig::in_dir(dir.path()).overwrite(true)).dump("new", 1.0f32).unwrap();
    assert_eq!(steps_and_names(dir.path()), ["0:new"]);
    assert!(dir.path().join("notes.txt").exists());
}

#[test]
fn a_resumed_run_keeps_the_dumps_before_its_checkpoint_and_replaces_the_rest() {
    let mut saved = Record::new();
    let dir = dumped(|dumper| {
        dumper.step();
        dumper.set_context("phase", "warm");
        dumper.dump("kept", 1.0f32).unwrap();
        saved = dumper.save().unwrap();
        dumper.dump("lost", 1.0f32).unwrap();
        dumper.step();
        dumper.dump("lost", 1.0f32).unwrap();
    });
    resumed(dir.path(), &saved).dump("new", 1.0f32).unwrap();
    assert_eq!(steps_and_names(dir.path()), ["1:kept", "1:new"]);
    let new = &listed(&dir)[1];
    assert_eq!((new.dump_index, &*new.tags["phase"]), (Some(2), "warm"));
}

#[test]
fn a_resumed_run_does_not_take_another_runs_folder() {
    let mut saved = Record::new();
    let _own = dumped(|dumper| saved = dumper.prepare().and_then(|()| dumper.save()).unwrap());
    let other = dumped(|dumper| dumper.dump("theirs", 1.0f32).unwrap());
    for saved in [saved, Dumper::<Host>::disabled().save().unwrap()] {
        assert!(resumed(other.path(), &saved).prepare().is_err());
        assert_eq!(steps_and_names(other.path()), ["0:theirs"]);
    }
}

/// A folder with the dumps `kept` and `lost`, and what its dumper saved between them.
fn interrupted() -> (TempDir, Record) {
    let mut saved = Record::new();
    let dir = dumped(|dumper| {
        saved = dumper.dump("kept", 1.0f32).and_then(|()| dumper.save()).unwrap();
        dumper.dump("lost", 1.0f32).unwrap();
    });
    (dir, saved)
}

fn resumed(dir: &Path, saved: &Record) -> Dumper<Host> {
    let mut dumper = dumper(DumpConfig::in_dir(dir));
    dumper.load(saved).unwrap();
    dumper
}

#[test]
fn a_resumed_run_does_not_take_back_a_folder_that_another_has_overwritten() {
    let (dir, saved) = interrupted();
    dumper(DumpConfig::in_dir(dir.path()).overwrite(true)).dump("theirs", 1.0f32).unwrap();
    assert!(resumed(dir.path(), &saved).prepare().is_err());
    assert_eq!(steps_and_names(dir.path()), ["0:theirs"]);
}

#[test]
fn a_dumper_stops_when_its_folder_is_taken_over() {
    let dir = tempfile::tempdir().unwrap();
    let old = dumper(DumpConfig::in_dir(dir.path()));
    old.dump("old", 1.0f32).unwrap();
    dumper(DumpConfig::in_dir(dir.path()).overwrite(true)).dump("new", 1.0f32).unwrap();
    let error = old.dump("old", 1.0f32).unwrap_err().to_string();
    assert!(error.ends_with("another run has taken it over"), "{error}");
    assert_eq!(steps_and_names(dir.path()), ["0:new"]);
}

#[cfg(unix)]
#[test]
fn saving_fails_unless_the_dumps_before_it_are_synced() {
    let dir = tempfile::tempdir().unwrap();
    let dumper = dumper(DumpConfig::in_dir(dir.path()));
    dumper.dump("x", 1.0f32).unwrap();
    // A link to itself stands in for a file that cannot be synced.
    let dump = dir.path().join("step=0___rank=0___dump_index=1___name=x.safetensors");
    fs::remove_file(&dump).and_then(|()| std::os::unix::fs::symlink(&dump, &dump)).unwrap();
    let error = dumper.save().unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot sync {}", dump.display())), "{error}");

    fs::remove_file(&dump).unwrap();
    dumper.save().unwrap();
}

#[test]
fn a_resumed_run_that_saves_before_it_dumps_keeps_its_folder() {
    let (dir, saved) = interrupted();
    let saved = resumed(dir.path(), &saved).save().unwrap();
    resumed(dir.path(), &saved).dump("new", 1.0f32).unwrap();
    assert_eq!(steps_and_names(dir.path()), ["0:kept", "0:new"]);
}

#[test]
fn a_run_that_resumes_into_an_empty_folder_can_do_so_again() {
    let ((_dir, saved), new) = (interrupted(), tempfile::tempdir().unwrap());
    for name in ["lost", "new"] {
        resumed(new.path(), &saved).dump(name, 1.0f32).unwrap();
    }
    assert_eq!(steps_and_names(new.path()), ["0:new"]);
}

#[test]
fn each_rank_keeps_its_dumps_when_the_number_of_ranks_changes() {
    let dir = tempfile::tempdir().unwrap();
    let saved = Communicator::run_threads(2, |ranks| {
        let dumper = dumper(DumpConfig::in_dir(dir.path()));
        (0..=ranks.rank()).try_for_each(|_| dumper.dump("kept", 1.0f32))?;
        dumper.save()
    });
    let saved = saved.unwrap();
    for name in ["lost", "new"] {
        let resume = Communicator::run_threads(3, |ranks| {
            let mut dumper = dumper(DumpConfig::in_dir(dir.path()));
            dumper.load_from_ranks(&Vec::from_iter(&saved), ranks.rank())?;
            dumper.step();
            dumper.dump(name, 1.0f32)
        });
        resume.unwrap();
    }
    assert_eq!(steps_and_names(dir.path()), [["0:kept"; 3], ["1:new"; 3]].concat());
}

/// Runs itself as the child, which finds its folder in the environment and dumps until killed.
#[test]
fn a_killed_run_leaves_only_whole_dumps() {
    let child = Dumper::from_env(Host::new()).unwrap();
    if child.dir().is_some() {
        let tensor = HostTensor::vector(vec![0u8; 1 << 18]);
        return (0..500).for_each(|_| child.dump("x", tensor.clone()).unwrap());
    }
    let dir = tempfile::tempdir().unwrap();
    let mut process = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "dumper::a_killed_run_leaves_only_whole_dumps"])
        .env("FIREBOX_DUMP_DIR", dir.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    while fs::read_dir(&dir).unwrap().count() < 5 && process.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    process.kill().unwrap();
    process.wait().unwrap();
    let rows = listed(&dir);
    assert!(rows.len() >= 2 && rows.iter().all(|row| row.status == Status::Pass));
}

use std::fmt;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use firebox_core::internal::run::unique_id;
use firebox_core::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{disk, folder_id};
use crate::sync::lock;

/// Where a run's files go: `save_dir/name/version`.
///
/// Nothing exists until the collection is first used. By default the run then claims the next free
/// `version_N`. Clones share that claim, so loggers made from one `RunFolder` write side by side.
///
/// ```
/// use firebox_loggers::RunFolder;
///
/// let folder = RunFolder::new("logs").with_name("digits")?.with_version(3)?;
/// assert_eq!(folder.path(), Some("logs/digits/version_3".into()));
/// assert!(RunFolder::new("logs").with_name("../elsewhere").is_err());
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Settings", try_from = "Settings")]
pub struct RunFolder {
    settings: Settings,
    claim: Arc<Mutex<Option<Claim>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Settings {
    save_dir: PathBuf,
    name: String,
    version: Option<Version>,
}

/// Which run of an experiment a folder holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Version {
    /// The folder `version_N`.
    Number(u32),
    /// The folder of exactly this name. An empty one adds no level.
    Text(String),
}

/// A folder that exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    version: Version,
    pub(super) id: String,
}

impl RunFolder {
    /// The next free `save_dir/firebox_logs/version_N`.
    pub fn new(save_dir: impl AsRef<Path>) -> Self {
        Self::of(Settings {
            save_dir: save_dir.as_ref().into(),
            name: "firebox_logs".into(),
            version: None,
        })
    }

    /// Exactly `path`, with no name or version below it. Logs that are there are appended to.
    pub fn exact(path: impl AsRef<Path>) -> Self {
        Self::of(Settings {
            save_dir: path.as_ref().into(),
            name: String::new(),
            version: Some("".into()),
        })
    }

    fn of(settings: Settings) -> Self {
        Self { settings, claim: Arc::default() }
    }

    /// Names the experiment. An empty name adds no level, and one with `/` adds several.
    ///
    /// Fails if the name could lead out of the save folder.
    pub fn with_name(mut self, name: impl Into<String>) -> Result<Self> {
        self.settings.name = name.into();
        self.settings.check()?;
        Ok(Self { claim: Arc::default(), ..self })
    }

    /// Fixes the version. Logs that are already there are appended to.
    ///
    /// Fails if a text could lead out of the save folder.
    pub fn with_version(mut self, version: impl Into<Version>) -> Result<Self> {
        self.settings.version = Some(version.into());
        self.settings.check()?;
        Ok(Self { claim: Arc::default(), ..self })
    }

    /// The folder below which everything lies.
    pub fn save_dir(&self) -> &Path {
        &self.settings.save_dir
    }

    /// The name of the experiment.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// The version, once it is fixed or claimed.
    pub fn version(&self) -> Option<Version> {
        let claimed = lock(&self.claim).as_ref().map(|claim| claim.version.clone());
        claimed.or_else(|| self.settings.version.clone())
    }

    /// The folder of the files, once the version is known.
    pub fn path(&self) -> Option<PathBuf> {
        Some(self.settings.path(&self.version()?))
    }

    pub(super) fn path_of(&self, claim: &Claim) -> PathBuf {
        self.settings.path(&claim.version)
    }

    /// Whether the program names the very folder, so that every run of it gets the same.
    pub(super) fn is_fixed(&self) -> bool {
        self.settings.version.is_some()
    }

    /// Creates the folder, unless this or a clone has one.
    pub(super) fn claim(&self) -> Result<Claim> {
        let mut held = lock(&self.claim);
        let version =
            match held.as_ref().map(|claim| &claim.version).or(self.settings.version.as_ref()) {
                Some(version) => version.clone(),
                None => self.settings.create_next_version()?,
            };
        let id = folder_id::create(&self.settings.path(&version), &unique_id())?;
        Ok(held.insert(Claim { version, id }).clone())
    }

    /// The folder that `claim` would give, if a logger has been in it.
    pub(super) fn existing(&self) -> Result<Option<Claim>> {
        self.version().map_or(Ok(None), |version| self.settings.claim_in(version))
    }

    /// Whether a saved claim's folder is still the same one, and the settings allow it.
    pub(super) fn has(&self, claim: &Claim) -> Result<bool> {
        claim.version.check()?;
        let is_wanted = self.settings.version.as_ref().is_none_or(|fixed| *fixed == claim.version);
        Ok(is_wanted && self.settings.claim_in(claim.version.clone())?.as_ref() == Some(claim))
    }

    /// The folders of logs that the settings allow, as far as they can be read.
    pub(super) fn candidates(&self) -> Vec<Claim> {
        let versions = match &self.settings.version {
            Some(fixed) => vec![fixed.clone()],
            None => self.settings.numbers().into_iter().flatten().map(Version::Number).collect(),
        };
        versions.into_iter().flat_map(|version| self.settings.claim_in(version)).flatten().collect()
    }

    pub(super) fn adopt(&self, claim: Claim) {
        *lock(&self.claim) = Some(claim);
    }

    /// Has the next `claim` give another folder than `lost`.
    pub(super) fn give_up(&self, lost: &Claim) {
        lock(&self.claim).take_if(|held| held == lost);
    }
}

impl Settings {
    fn check(&self) -> Result<()> {
        check_stays_inside("name", &self.name)?;
        self.version.iter().try_for_each(Version::check)
    }

    fn experiment(&self) -> PathBuf {
        // The dot stands for an empty save folder, which is the current one.
        let dir = self.save_dir.join(&self.name);
        if dir.as_os_str().is_empty() { ".".into() } else { dir.components().collect() }
    }

    fn path(&self, version: &Version) -> PathBuf {
        match version {
            Version::Number(number) => self.experiment().join(format!("version_{number}")),
            Version::Text(text) => self.experiment().join(text).components().collect(),
        }
    }

    fn claim_in(&self, version: Version) -> Result<Option<Claim>> {
        Ok(folder_id::read(&self.path(&version))?.map(|id| Claim { version, id }))
    }

    /// The numbers of the experiment's versions.
    fn numbers(&self) -> Result<Vec<u32>> {
        let experiment = self.experiment();
        let entries = fs::read_dir(&experiment)
            .context(|| format!("cannot list {}", experiment.display()))?;
        let numbers = entries.flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            name.strip_prefix("version_")?.split('_').next()?.parse().ok()
        });
        Ok(numbers.collect())
    }

    /// Creating a folder fails if it exists, so two jobs never get the same number.
    fn create_next_version(&self) -> Result<Version> {
        let experiment = self.experiment();
        disk::create_folders(&experiment)?;
        let last = self.numbers()?.into_iter().max();
        for number in last.map_or(0, |last| last.saturating_add(1))..u32::MAX {
            let dir = self.path(&Version::Number(number));
            match fs::create_dir(&dir) {
                Ok(()) => return Ok(Version::Number(number)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => {
                    return Err(error).context(|| format!("cannot create {}", dir.display()));
                }
            }
        }
        Err(Error::new(format!("{} has no version number left", experiment.display())))
    }
}

impl Version {
    fn check(&self) -> Result<()> {
        check_stays_inside("version", &self.to_string())
    }
}

fn check_stays_inside(what: &str, text: &str) -> Result<()> {
    let descends = Path::new(text).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        descends && !text.contains(|c: char| c == '\\' || c.is_control()),
        "the run {what} {text:?} must be a relative path inside the save folder, \
         with no `.`, `..`, backslash or control character"
    );
    Ok(())
}

impl From<RunFolder> for Settings {
    fn from(folder: RunFolder) -> Self {
        Self { version: folder.version(), ..folder.settings }
    }
}

impl TryFrom<Settings> for RunFolder {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self::of(settings))
    }
}

impl<P: AsRef<Path>> From<P> for RunFolder {
    fn from(save_dir: P) -> Self {
        Self::new(save_dir)
    }
}

impl From<&Self> for RunFolder {
    fn from(folder: &Self) -> Self {
        folder.clone()
    }
}

impl From<u32> for Version {
    fn from(number: u32) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Version {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Version {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

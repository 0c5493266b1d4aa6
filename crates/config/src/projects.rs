//! Keeps each served project in step with its files. A bad edit leaves the last good version of that file in force.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use guichet_core::{names::ProjectName, settings::project::Project};
use guichet_os::fs::stamp::FileStamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::sleep};

use crate::{
    folder::ProjectFolder,
    home::Home,
    project_files::ProjectFiles,
    source::{SourceFile, WithWarnings},
    trust::{self, Trust, TrustLevel},
};

/// Polling is cheaper than watching the home folder, whose databases change at every call. It also sees through
/// links and on network file systems.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// An editor may empty a file before it writes it, and an empty file is valid.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(75);

/// The projects that a server has loaded.
pub struct Projects {
    trust: Trust,
    loaded: Mutex<Vec<LoadedProject>>,
}

/// What a server tells the operator of one project. A command may read this from a server of another version.
#[derive(Serialize, Deserialize)]
pub struct ServedProject {
    pub name: ProjectName,
    pub folder: ProjectFolder,
    pub is_guest: bool,
    /// Says what is wrong with the project's files now. The last good version of each is in force.
    pub problems: Vec<String>,
}

/// Changes a project from what its files say, each time before it is published.
type Adjustment = Arc<dyn Fn(&mut Project) + Send + Sync>;

struct LoadedProject {
    /// Holds the last good version of each file.
    files: ProjectFiles,
    level: TrustLevel,
    /// Says of each exposure in `files` that it waits for the operator's yes.
    held_notices: Vec<String>,
    adjust: Adjustment,
    published: watch::Sender<Arc<Project>>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum FileKind {
    Tools,
    PowerShell,
    Settings,
    Domains,
    HomeConfig,
    LocalServers,
}

impl Projects {
    /// Fails unless every folder is valid and trusted.
    pub fn load(
        home: &Home,
        folders: &[ProjectFolder],
        adjust: impl Fn(&mut Project) + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let adjust: Adjustment = Arc::new(adjust);
        let trust = Trust::of(home);
        let mut loaded = Vec::<LoadedProject>::new();
        for folder in folders {
            let is_repeated = loaded.iter().any(|project| project.files.folder == *folder);
            ensure!(!is_repeated, "The project {} is given twice.", folder.path.display());
            loaded.push(LoadedProject::load(ProjectFiles::read(home, folder)?, &trust, adjust.clone())?);
        }
        Ok(Self { trust, loaded: Mutex::new(loaded) })
    }

    /// Returns a receiver for each project, which always has the version that is in force.
    pub fn subscribe(&self) -> Vec<watch::Receiver<Arc<Project>>> {
        self.loaded.lock().iter().map(|project| project.published.subscribe()).collect()
    }

    /// Returns each project as it is in force now.
    pub fn current(&self) -> Vec<Arc<Project>> {
        self.loaded.lock().iter().map(LoadedProject::current).collect()
    }

    pub fn served(&self) -> Vec<ServedProject> {
        self.loaded.lock().iter().map(LoadedProject::describe).collect()
    }

    /// Reads every file again at once.
    pub fn reload(&self) {
        for project in self.loaded.lock().iter_mut() {
            project.reload(&self.trust);
        }
    }

    /// Wakes a project's subscribers when its tools have changed and its files have not.
    pub fn republish(&self, name: &ProjectName) {
        for project in self.loaded.lock().iter_mut().filter(|project| project.current().name == *name) {
            project.republish();
        }
    }

    /// Reloads whenever a file has changed, for as long as the server runs.
    pub async fn watch_files(self: Arc<Self>) {
        let mut loaded_stamps = Vec::new();
        loop {
            sleep(POLL_INTERVAL).await;
            let stamps = self.file_stamps();
            // An error may be about a file that is named and not watched yet.
            let has_errors = self.loaded.lock().iter().any(|project| !project.errors.is_empty());
            if stamps != loaded_stamps || has_errors {
                sleep(DEBOUNCE_DELAY).await;
                if self.file_stamps() == stamps {
                    self.reload();
                    loaded_stamps = stamps;
                }
            }
        }
    }

    fn file_stamps(&self) -> Vec<Option<FileStamp>> {
        let mut stamps = vec![FileStamp::at(&self.trust.register_file())];
        for LoadedProject { files, .. } in self.loaded.lock().iter() {
            let always_read = [&files.settings, &files.domains, &files.home_config, &files.local_servers, &files.tools];
            stamps.extend(always_read.into_iter().chain(&files.powershell).map(|file| FileStamp::at(&file.path)));
        }
        stamps
    }
}

impl FileKind {
    const IN_PROJECT: [Self; 4] = [Self::Tools, Self::PowerShell, Self::Settings, Self::Domains];
    const IN_HOME: [Self; 2] = [Self::HomeConfig, Self::LocalServers];

    fn select(self, files: &mut ProjectFiles) -> Option<&mut SourceFile> {
        match self {
            Self::Tools => Some(&mut files.tools),
            Self::PowerShell => files.powershell.as_mut(),
            Self::Settings => Some(&mut files.settings),
            Self::Domains => Some(&mut files.domains),
            Self::HomeConfig => Some(&mut files.home_config),
            Self::LocalServers => Some(&mut files.local_servers),
        }
    }
}

impl LoadedProject {
    fn load(files: ProjectFiles, trust: &Trust, adjust: Adjustment) -> anyhow::Result<Self> {
        let WithWarnings { value: mut project, warnings } = files.parse()?;
        let level = trust.check(&files.folder, &project.name)?;
        let held_notices = trust::held_notices(&level, &files.folder, &project);
        level.restrict(&mut project, None);
        adjust(&mut project);
        log_new_warnings(&warnings, &[]);
        log_new_warnings(&held_notices, &[]);
        let published = watch::Sender::new(Arc::new(project));
        Ok(Self { files, level, held_notices, adjust, published, warnings, errors: Vec::new() })
    }

    fn current(&self) -> Arc<Project> {
        self.published.borrow().clone()
    }

    fn describe(&self) -> ServedProject {
        let project = self.current();
        ServedProject {
            name: project.name.clone(),
            folder: self.files.folder.clone(),
            is_guest: project.is_guest,
            problems: self.errors.iter().chain(&self.held_notices).cloned().collect(),
        }
    }

    /// Each file is tried alone, so that a mistake in one does not hold back an edit of another.
    fn reload(&mut self, trust: &Trust) {
        let mut errors = Vec::from_iter(FileKind::IN_HOME.into_iter().filter_map(|kind| self.reload_file(kind).err()));
        match self.reload_trust(trust) {
            Ok(()) => errors.extend(FileKind::IN_PROJECT.into_iter().filter_map(|kind| self.reload_file(kind).err())),
            Err(error) => errors.push(error),
        }
        let errors = Vec::from_iter(errors.iter().map(|error| format!("{error:#}")));
        for error in errors.iter().filter(|error| !self.errors.contains(error)) {
            tracing::error!("{error} The last good version stays in force.");
        }
        self.errors = errors;
    }

    fn reload_trust(&mut self, trust: &Trust) -> anyhow::Result<()> {
        let level = trust.check(&self.files.folder, &self.current().name)?;
        if level != self.level {
            self.level = level;
            self.republish();
        }
        Ok(())
    }

    fn reload_file(&mut self, kind: FileKind) -> anyhow::Result<()> {
        let mut candidate = self.files.clone();
        let Some(file) = kind.select(&mut candidate) else { return Ok(()) };
        let path = file.path.clone();
        *file = SourceFile::read(&path)?;
        if candidate == self.files {
            return Ok(());
        }
        if candidate.powershell_path() != self.files.powershell_path() {
            candidate.read_powershell_file()?;
        }
        // A file may have appeared since the trust was checked.
        ensure!(
            self.level != TrustLevel::Empty || FileKind::IN_HOME.contains(&kind),
            "{} is not trusted.",
            path.display()
        );
        // Without the settings, the rules would be gone and a request without a token would have every tool.
        ensure!(candidate.settings.exists || !self.files.settings.exists, "{} is gone.", path.display());
        let WithWarnings { value: project, warnings } = candidate.parse()?;
        ensure!(project.name == self.current().name, "{}: a new name needs a restart.", path.display());
        log_new_warnings(&warnings, &self.warnings);
        self.files = candidate;
        self.warnings = warnings;
        self.publish(project);
        tracing::info!("Reloaded {}.", path.display());
        Ok(())
    }

    fn republish(&mut self) {
        match self.files.parse() {
            Ok(parsed) => self.publish(parsed.value),
            Err(error) => tracing::warn!("Files that were valid can no longer be read: {error:#}"),
        }
    }

    /// Takes out what waits for the operator's yes, and hands the rest to the subscribers.
    fn publish(&mut self, mut project: Project) {
        let held_notices = trust::held_notices(&self.level, &self.files.folder, &project);
        log_new_warnings(&held_notices, &self.held_notices);
        self.held_notices = held_notices;
        self.level.restrict(&mut project, Some(&self.current()));
        (self.adjust)(&mut project);
        self.published.send_replace(Arc::new(project));
    }
}

fn log_new_warnings(warnings: &[String], already_logged: &[String]) {
    for warning in warnings.iter().filter(|warning| !already_logged.contains(warning)) {
        tracing::warn!("{warning}");
    }
}

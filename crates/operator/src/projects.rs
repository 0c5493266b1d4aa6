//! Keeps each served project in step with its files. A bad edit leaves the last good version of that file in force.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use guichet_core::{names::ProjectName, settings::project::Project};
use guichet_os::fs::stamp::FileStamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::sleep};

use crate::{
    files::{Folder, Source, Sources},
    home::Home,
    trust::{Trust, TrustLevel, held_notice},
};

/// Looking is cheaper than watching the home folder, whose databases change at every call. It also sees through
/// links and on network file systems.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// An editor may empty a file before it writes it, and an empty file is valid.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(75);

pub struct Projects {
    trust: Trust,
    entries: Mutex<Vec<Entry>>,
}

#[derive(Serialize, Deserialize)]
pub struct Served {
    pub name: ProjectName,
    pub folder: Folder,
    pub is_guest: bool,
    /// What is wrong with its files now. The last good version of each is in force.
    pub problems: Vec<String>,
}

struct Entry {
    good: Sources,
    trust: Trust,
    level: TrustLevel,
    /// Says of each exposure in `good` that it waits for the operator's yes.
    held: Vec<String>,
    /// Changes the project from what its files say.
    adjust: Arc<dyn Fn(&mut Project) + Send + Sync>,
    project: watch::Sender<Arc<Project>>,
    warnings: Vec<String>,
    problems: Vec<String>,
}

impl Projects {
    pub fn load(
        home: &Home,
        folders: Vec<Folder>,
        adjust: impl Fn(&mut Project) + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let adjust = Arc::new(adjust);
        let trust = Trust::of(home);
        let mut entries = Vec::<Entry>::new();
        for folder in folders {
            let good = Sources::read(home, folder)?;
            let (mut project, warnings) = good.parse()?;
            let level = trust.check(&good.folder, &project.name)?;
            ensure!(
                entries.iter().all(|entry| entry.good.folder != good.folder),
                "The project {} is given twice.",
                good.folder.path.display()
            );
            trust.note_served(&good.folder, &project.name)?;
            let held = notices(&level, &good.folder, &project);
            level.restrict(&mut project, None);
            adjust(&mut project);
            warnings.iter().chain(&held).for_each(|warning| tracing::warn!("{warning}"));
            entries.push(Entry {
                good,
                trust: trust.clone(),
                level,
                held,
                adjust: adjust.clone(),
                project: watch::Sender::new(Arc::new(project)),
                warnings,
                problems: Vec::new(),
            });
        }
        Ok(Self { trust, entries: Mutex::new(entries) })
    }

    pub fn receivers(&self) -> Vec<watch::Receiver<Arc<Project>>> {
        self.entries.lock().iter().map(|entry| entry.project.subscribe()).collect()
    }

    pub fn served(&self) -> Vec<Served> {
        let served = |entry: &Entry| Served {
            name: entry.project.borrow().name.clone(),
            folder: entry.good.folder.clone(),
            is_guest: entry.project.borrow().is_guest,
            problems: entry.problems.iter().chain(&entry.held).cloned().collect(),
        };
        self.entries.lock().iter().map(served).collect()
    }

    pub fn reload(&self) {
        self.entries.lock().iter_mut().for_each(Entry::reload);
    }

    /// For when a project's tools have changed, and its files have not.
    pub fn publish_again(&self, name: &ProjectName) {
        for entry in self.entries.lock().iter_mut().filter(|entry| entry.project.borrow().name == *name) {
            entry.publish_again();
        }
    }

    pub async fn follow(self: Arc<Self>) {
        let stamps_of = |Entry { good, .. }: &Entry| {
            let files = [&good.settings, &good.domains, &good.config, &good.tools].into_iter().chain(&good.powershell);
            Vec::from_iter(files.map(|file| FileStamp::at(&file.path)))
        };
        let stamps = || {
            Vec::from_iter(self.entries.lock().iter().flat_map(stamps_of).chain([FileStamp::at(&self.trust.file())]))
        };
        let mut loaded = Vec::new();
        loop {
            sleep(POLL_INTERVAL).await;
            let seen = stamps();
            // What is wrong may be a file that is named, and not followed yet.
            if seen != loaded || self.entries.lock().iter().any(|entry| !entry.problems.is_empty()) {
                sleep(DEBOUNCE_DELAY).await;
                if stamps() == seen {
                    self.reload();
                    loaded = seen;
                }
            }
        }
    }
}

type Pick = fn(&mut Sources) -> Option<&mut Source>;

impl Entry {
    fn reload(&mut self) {
        let files: [Pick; 4] = [
            |it| Some(&mut it.tools),
            |it| it.powershell.as_mut(),
            |it| Some(&mut it.settings),
            |it| Some(&mut it.domains),
        ];
        let mut errors = match self.take_up_trust() {
            Ok(()) => files.into_iter().filter_map(|file| self.take_up(file).err()).collect(),
            Err(error) => vec![error],
        };
        errors.extend(self.take_up(|it| Some(&mut it.config)).err());
        let problems = Vec::from_iter(errors.iter().map(|error| format!("{error:#}")));
        for problem in problems.iter().filter(|problem| !self.problems.contains(problem)) {
            tracing::error!("{problem} The last good version stays in force.");
        }
        self.problems = problems;
    }

    fn take_up_trust(&mut self) -> anyhow::Result<()> {
        let name = self.project.borrow().name.clone();
        let level = self.trust.check(&self.good.folder, &name)?;
        if level != self.level {
            self.level = level;
            self.publish_again();
        }
        Ok(())
    }

    fn take_up(&mut self, pick: Pick) -> anyhow::Result<()> {
        let mut tried = self.good.clone();
        let Some(file) = pick(&mut tried) else { return Ok(()) };
        let path = file.path.clone();
        *file = Source::read(&path)?;
        if tried == self.good {
            return Ok(());
        }
        if tried.powershell_file() != self.good.powershell_file() {
            tried.powershell = tried.powershell_file().map(|path| Source::read(&path)).transpose()?;
        }
        // A file may have appeared since the trust was checked.
        let is_a_project_file = path != tried.config.path;
        ensure!(self.level != TrustLevel::Empty || !is_a_project_file, "{} is not trusted.", path.display());
        // Without it, the rules would be gone and a request without a token would have every tool.
        ensure!(tried.settings.exists || !self.good.settings.exists, "{} is gone.", path.display());
        let (project, warnings) = tried.parse()?;
        ensure!(project.name == self.project.borrow().name, "{}: a new name needs a restart.", path.display());
        tracing::info!("Reloaded {}.", path.display());
        warnings
            .iter()
            .filter(|warning| !self.warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        (self.good, self.warnings) = (tried, warnings);
        self.publish(project);
        Ok(())
    }

    fn publish_again(&mut self) {
        if let Ok((project, _)) = self.good.parse() {
            self.publish(project);
        }
    }

    fn publish(&mut self, mut project: Project) {
        let held = notices(&self.level, &self.good.folder, &project);
        held.iter().filter(|notice| !self.held.contains(notice)).for_each(|notice| tracing::warn!("{notice}"));
        self.held = held;
        let earlier = self.project.borrow().clone();
        self.level.restrict(&mut project, Some(&earlier));
        (self.adjust)(&mut project);
        self.project.send_replace(Arc::new(project));
    }
}

fn notices(level: &TrustLevel, folder: &Folder, project: &Project) -> Vec<String> {
    level.held(project).iter().map(|exposure| held_notice(folder, exposure)).collect()
}

//! The home and the project on which a command acts, and its way to their server.

use guichet_core::{
    names::{ConversationId, ProjectName},
    spec::Arguments,
    tool::call::Progress,
};
use guichet_gate::present::Presented;
use guichet_operator::{Home, Operator, OperatorAudit, Selection, Via, files::Folder, trust::Trust};

use crate::{
    control::{Connection, News, Order, Status, client},
    terminal::note,
};

pub(super) struct Place {
    pub(super) home: Home,
    /// The project of `--project` or of the current folder. It is private, so that no command skips the check of trust.
    chosen: Option<Folder>,
}

impl Place {
    pub(super) fn new(home: Home, chosen: Option<Folder>) -> Self {
        Self { home, chosen }
    }

    /// The project of `--project` or of the current folder. This fails if the folder is not trusted.
    pub(super) async fn trusted_choice(&self) -> anyhow::Result<Option<&Folder>> {
        if let Some(folder) = &self.chosen {
            Trust::of(&self.home).admit(folder).await?;
        }
        Ok(self.chosen.as_ref())
    }

    /// The trusted project on which the command acts.
    pub(super) async fn folder(&self) -> anyhow::Result<Folder> {
        let folder = self.folder_to_read().await?;
        Trust::of(&self.home).admit(&folder).await?;
        Ok(folder)
    }

    /// The same folder whether it is trusted or not, for a command that only reads its files.
    pub(super) async fn folder_to_read(&self) -> anyhow::Result<Folder> {
        if let Some(chosen) = &self.chosen {
            return Ok(chosen.clone());
        }
        let first = match client::status(&self.home).await {
            Some(status) => status.projects.into_iter().next().map(|served| served.folder),
            None => Selection::last(&self.home)?.named.into_iter().find(|folder| folder.path.is_dir()),
        };
        first.map_or_else(|| self.home.default_project(), Ok)
    }

    pub(super) async fn operator(&self) -> anyhow::Result<Operator> {
        self.operator_of(self.folder().await?).await
    }

    /// For stopping and revoking, which must work whatever has become of the files of a folder that was trusted.
    pub(super) async fn emergency_operator(&self) -> anyhow::Result<Operator> {
        let folder = self.folder_to_read().await?;
        let is_served = client::status(&self.home).await.is_some_and(|status| status.serving(&folder).is_ok());
        if is_served || Trust::of(&self.home).trusted_name(&folder)?.is_some() {
            return self.operator_of(folder).await;
        }
        self.operator().await
    }

    async fn operator_of(&self, folder: Folder) -> anyhow::Result<Operator> {
        let project = self.name_of(&folder).await?;
        let operator_audit =
            OperatorAudit { store: self.home.store().await?, project: Some(project), via: Via::Command };
        Ok(Operator { home: self.home.clone(), folder, operator_audit })
    }

    /// The name under which the folder is served, or would be. Broken settings leave it the name that it had.
    pub(super) async fn name_of(&self, folder: &Folder) -> anyhow::Result<ProjectName> {
        if let Some(status) = client::status(&self.home).await
            && let Ok(served) = status.serving(folder)
        {
            return Ok(served.name.clone());
        }
        let trust = Trust::of(&self.home);
        let named = folder.settings().and_then(|(name, _)| trust.check(folder, &name).map(|_| name));
        named.or_else(|error| trust.trusted_name(folder)?.ok_or(error))
    }

    /// The name under which the running server serves the chosen project.
    pub(super) async fn served_name(&self) -> anyhow::Result<Option<ProjectName>> {
        let status = client::ask::<Status>(&self.home, Order::Status).await;
        // A served project stays within the operator's reach, whatever has become of its files.
        if let (Ok(status), Some(folder)) = (&status, &self.chosen)
            && let Ok(served) = status.serving(folder)
        {
            return Ok(Some(served.name.clone()));
        }
        let chosen = self.trusted_choice().await?;
        let status = status?;
        chosen.map(|folder| Ok(status.serving(folder)?.name.clone())).transpose()
    }

    /// Calls a tool as the operator.
    pub(super) async fn call(
        &self,
        conversation: ConversationId,
        tool: String,
        arguments: Arguments,
        mut hear: impl FnMut(Progress) -> anyhow::Result<()>,
    ) -> anyhow::Result<Presented> {
        let folder = self.folder().await?;
        let status: Status = client::ask(&self.home, Order::Status).await?;
        let project = status.serving(&folder)?.name.clone();
        let mut connection =
            Connection::open(&self.home, &Order::Call { project, conversation, tool, arguments }).await?;
        loop {
            match connection.reply().await? {
                News::Progress(progress) => hear(progress)?,
                News::End(presented) => return Ok(presented),
            }
        }
    }

    /// Makes an edit hold before the command ends, and says so if it will not.
    pub(super) async fn apply_edit(&self, folder: Option<&Folder>) {
        let Ok(status) = client::ask::<Status>(&self.home, Order::Reload).await else { return };
        match folder.map(|folder| status.serving(folder)) {
            Some(Ok(served)) => {
                served.problems.iter().for_each(|problem| note(format_args!("Not in force: {problem}")))
            }
            Some(Err(unserved)) => note(unserved),
            None => {}
        }
    }
}

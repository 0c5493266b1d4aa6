//! Imports, exports, changes and deletes records for the console. Each is a call of the operator's to the tool that does it, so
//! it is read, masked and audited as that tool's calls are.

use std::{fs::File, sync::Arc};

use anyhow::{Context, ensure};
use futures::Stream;
use guichet_core::{
    names::{ConversationId, ProjectName},
    path::WorkspacePath,
    settings::project::Project,
};
use guichet_gate::{
    CallRequest, CallTarget,
    identity::Identity,
    output::{CallResponse, CallStatus},
};
use guichet_store::{random, records::RecordRow};
use serde_json::{Value, json};

use crate::{
    data::{RecordName, find_row},
    files::ConversationFiles,
    handles::RuntimeAdmin,
    unmasking::restore_secrets,
};

/// The calls are made in this conversation of the operator's, whose workspace holds each file on its way.
const CONVERSATION: &str = "console";

pub struct CollectionAdmin<'a> {
    admin: &'a RuntimeAdmin,
    project: ProjectName,
    operator: Identity,
    conversation: ConversationId,
    files: ConversationFiles<'a>,
    name: &'a str,
}

pub struct ImportReport {
    pub imported: u64,
    /// Says how many records were replaced, and what else to know of how the file was read.
    pub advice: String,
}

impl<'a> CollectionAdmin<'a> {
    pub fn of(admin: &'a RuntimeAdmin, project: Arc<Project>, name: &'a str) -> anyhow::Result<Self> {
        let operator = admin.gate().identify_operator(&project.name).context("That project is not served.")?;
        let conversation: ConversationId = CONVERSATION.parse()?;
        let project_name = project.name.clone();
        let files = ConversationFiles::of(admin.home_admin(), project, operator.conversation_key(conversation.clone()));
        Ok(Self { admin, project: project_name, operator, conversation, files, name })
    }

    /// `extension` chooses the format. The file that this returns has no name any more.
    pub async fn export(&self, extension: &str, query: Option<&str>) -> anyhow::Result<File> {
        let path: WorkspacePath = format!("work/{}.{extension}", random::name::<12>()).parse()?;
        self.call("store_export", json!({"path": path.to_string(), "query": query})).await?;
        let file = self.files.open(path.clone()).await;
        self.files.discard(path).await?;
        Ok(file?)
    }

    pub async fn import<Error>(
        &self,
        file_name: &str,
        announced_bytes: u64,
        chunks: impl Stream<Item = Result<impl AsRef<[u8]>, Error>> + Unpin,
    ) -> anyhow::Result<ImportReport> {
        let path = self.files.upload(format!("uploads/{file_name}").parse()?, announced_bytes, chunks).await?;
        let outcome = self.call("store_import", json!({"path": path})).await;
        self.files.discard(path.parse()?).await?;
        let CallResponse { text, value, .. } = outcome?;
        // The text has the value on its first line.
        let advice = text.split_once('\n').unwrap_or_default().1.to_owned();
        Ok(ImportReport { imported: value.unwrap_or_default()["imported"].as_u64().unwrap_or(0), advice })
    }

    /// Where `edited` still has a secret's mask, the record keeps that secret.
    pub async fn edit_record(&self, name: &RecordName, edited: Value) -> anyhow::Result<()> {
        let (key, json, ..) = self.find_row(name).await?;
        let stored = serde_json::from_str(&json).unwrap_or(Value::String(json));
        let secrets = self.admin.home_admin().store().vault.secrets(&self.project).await?;
        let data = restore_secrets(edited, &stored, &secrets.redactions)?;
        self.call("store_put", json!({"key": key, "data": data})).await?;
        Ok(())
    }

    pub async fn delete_record(&self, name: &RecordName) -> anyhow::Result<()> {
        let (key, ..) = self.find_row(name).await?;
        let result = self.call("store_delete", json!({"key": key})).await?.value.unwrap_or_default();
        ensure!(result["deleted"] == true, "There is no such record.");
        Ok(())
    }

    /// Returns how many records there were.
    pub async fn clear(&self) -> anyhow::Result<u64> {
        let result = self.call("store_clear", json!({})).await?.value.unwrap_or_default();
        Ok(result["cleared"].as_u64().unwrap_or(0))
    }

    async fn find_row(&self, name: &RecordName) -> anyhow::Result<RecordRow> {
        let row = find_row(self.admin.home_admin().store(), &self.project, self.name, name).await?;
        row.context("There is no such record.")
    }

    async fn call(&self, tool: &str, mut arguments: Value) -> anyhow::Result<CallResponse> {
        arguments["collection"] = json!(self.name);
        let request = CallRequest {
            identity: self.operator.clone(),
            conversation: self.conversation.clone(),
            target: CallTarget::Tool { name: tool.to_owned(), arguments: serde_json::from_value(arguments)? },
            cancel: Default::default(),
            is_cancel_explicit: true,
            progress: None,
            relay: None,
            trace: None,
        };
        let response = self.admin.gate().call(request).await;
        ensure!(response.status == CallStatus::Done, "{}", response.text);
        Ok(response)
    }
}

//! The operator's scripts, in the project's `scripts/`, and `script_list`.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use guichet_core::{
    error::{ToolError, ToolResult},
    settings::project::Project,
    spec::{ToolPolicy, binding::Binding},
    text::{cut, visible},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{READS, Scripts, run::MAX_SOURCE_BYTES};

const MAX_FOLDER_DEPTH: usize = 4;

/// `name` may have `scripts/` before it and `.js` after it.
pub(crate) fn find(project: &Project, name: &str) -> ToolResult<PathBuf> {
    let within = format!("{}.js", name.trim_start_matches("./").trim_start_matches("scripts/").trim_end_matches(".js"));
    let stays_inside = Path::new(&within).components().all(|part| matches!(part, Component::Normal(_)));
    let path = project.scripts_folder.as_ref().map(|folder| folder.join(within));
    let path = path.filter(|path| stays_inside && path.is_file());
    path.ok_or_else(|| {
        ToolError::failed(format!("There is no saved script \"{}\". Call script_list.", visible(cut(name, 100))))
    })
}

pub(crate) fn read(path: &Path) -> ToolResult<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(2 * MAX_SOURCE_BYTES as u64 + 4).read_to_end(&mut bytes));
    read.map_err(|error| {
        ToolError::failed(format!("The script's file cannot be read: {}. Tell the user.", error.kind()))
    })?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(ToolError::failed("The script's file is not in UTF-8. Tell the user.")),
    }
}

/// Lists the operator's saved scripts, for script_run and workers_start.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ScriptList {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listing {
    scripts: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    name: String,
    /// The comment that it begins with.
    description: String,
}

impl Reply for Listing {
    fn text(&self) -> String {
        Self::lines_or(
            self.scripts.iter().map(|it| format!("{}: {}", it.name, it.description)),
            "There is no saved script.",
        )
    }
}

fn opening_comment(source: &str) -> String {
    let source = source.trim_start();
    let lines = match source.strip_prefix("/*") {
        Some(rest) => Vec::from_iter(rest.split("*/").next().unwrap_or_default().lines()),
        None => source.lines().map_while(|line| line.strip_prefix("//")).collect(),
    };
    cut(Vec::from_iter(lines.iter().map(|line| line.trim_matches([' ', '*', '/']))).join(" ").trim(), 500).to_owned()
}

fn gather(folder: &Path, prefix: &str, scripts: &mut Vec<Listed>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let own = entry.file_name().to_string_lossy().into_owned();
        if let Some(stem) = own.strip_suffix(".js").filter(|_| path.is_file()) {
            scripts.push(Listed {
                name: format!("{prefix}{stem}"),
                description: opening_comment(&read(&path).unwrap_or_default()),
            });
        } else if prefix.matches('/').count() < MAX_FOLDER_DEPTH && own != "node_modules" && !own.starts_with('.') {
            gather(&path, &format!("{prefix}{own}/"), scripts);
        }
    }
}

impl Builtin<Arc<Scripts>> for ScriptList {
    const NAME: &str = "script_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("script.list()").gives("scripts")]);
    type Reply = Listing;

    async fn run(self, _: &Arc<Scripts>, call: &Call) -> ToolResult<Listing> {
        let mut scripts = Vec::new();
        if let Some(folder) = &call.conversation.project().scripts_folder {
            gather(folder, "", &mut scripts);
        }
        scripts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Listing { scripts })
    }
}

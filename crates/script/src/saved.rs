//! Finds and reads the operator's scripts, in the project's `scripts/`.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
};

use guichet_core::{
    error::{ToolError, ToolResult},
    settings::project::Project,
    text::{cut, visible},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::run::MAX_SOURCE_BYTES;

const MAX_FOLDER_DEPTH: usize = 4;
const MAX_QUOTED_NAME_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 500;
/// Even in UTF-16, a file that is cut here gives a source that is too large, and is refused as such.
const MAX_READ_BYTES: u64 = 2 * MAX_SOURCE_BYTES as u64 + 4;

#[derive(Serialize, JsonSchema)]
pub(crate) struct SavedScript {
    pub(crate) name: String,
    /// The comment that it begins with.
    pub(crate) description: String,
}

/// Reads the script called `name`, which may have `scripts/` before it and `.js` after it.
pub(crate) fn read_named(project: &Project, name: &str) -> ToolResult<String> {
    if let Some(folder) = &project.scripts_folder
        && let Some(relative) = relative_path(name)
        && folder.join(&relative).is_file()
    {
        return read_file(&folder.join(relative));
    }
    let name = visible(cut(name, MAX_QUOTED_NAME_CHARS));
    Err(ToolError::failed(format!("There is no saved script \"{name}\". Call script_list.")))
}

/// Gives `None` for a name that could lead out of the folder.
fn relative_path(name: &str) -> Option<PathBuf> {
    let stem = name.trim_start_matches("./").trim_start_matches("scripts/").trim_end_matches(".js");
    let path = PathBuf::from(format!("{stem}.js"));
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    if stays_inside { Some(path) } else { None }
}

pub(crate) fn read_file(path: &Path) -> ToolResult<String> {
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut bytes)) {
        return Err(ToolError::failed(format!("The script's file cannot be read: {}. Tell the user.", error.kind())));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(ToolError::failed("The script's file is not in UTF-8. Tell the user."));
    }
    Ok(text.into_owned())
}

/// Lists the project's scripts in the order of their names.
pub(crate) fn list(project: &Project) -> Vec<SavedScript> {
    let mut scripts = Vec::new();
    if let Some(folder) = &project.scripts_folder {
        collect_scripts(folder, "", &mut scripts);
    }
    scripts.sort_by(|a, b| a.name.cmp(&b.name));
    scripts
}

fn collect_scripts(folder: &Path, prefix: &str, scripts: &mut Vec<SavedScript>) {
    // Whatever is not a folder that can be read has no scripts to offer.
    let Ok(entries) = fs::read_dir(folder) else { return };
    let depth = prefix.matches('/').count();
    for entry in entries.flatten() {
        let path = entry.path();
        let file_name = entry.file_name().to_string_lossy().into_owned();
        if let Some(stem) = file_name.strip_suffix(".js")
            && path.is_file()
        {
            // A script that cannot be read is still listed, and running it says what is wrong.
            let description = opening_comment(&read_file(&path).unwrap_or_default());
            scripts.push(SavedScript { name: format!("{prefix}{stem}"), description });
        } else if depth < MAX_FOLDER_DEPTH && file_name != "node_modules" && !file_name.starts_with('.') {
            collect_scripts(&path, &format!("{prefix}{file_name}/"), scripts);
        }
    }
}

fn opening_comment(source: &str) -> String {
    let source = source.trim_start();
    let lines: Vec<_> = match source.strip_prefix("/*") {
        Some(rest) => rest.split("*/").next().unwrap_or_default().lines().collect(),
        None => source.lines().map_while(|line| line.strip_prefix("//")).collect(),
    };
    let lines: Vec<_> = lines.iter().map(|line| line.trim_matches([' ', '*', '/'])).collect();
    cut(lines.join(" ").trim(), MAX_DESCRIPTION_CHARS).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_its_folder_and_its_extension() {
        for name in ["shop/orders", "shop/orders.js", "./scripts/shop/orders.js"] {
            assert_eq!(relative_path(name), Some(PathBuf::from("shop/orders.js")), "{name}");
        }
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_folder() {
        for name in ["../orders", "shop/../../orders", "/orders"] {
            assert_eq!(relative_path(name), None, "{name}");
        }
    }

    #[test]
    fn only_the_opening_comment_describes_a_script() {
        assert_eq!(opening_comment("// Lists\n// orders.\nrun();\n// Later."), "Lists orders.");
        assert_eq!(opening_comment("\n/**\n * Lists\n * orders.\n */\nrun();"), "Lists orders.");
        assert_eq!(opening_comment("run(); // Later."), "");
    }
}

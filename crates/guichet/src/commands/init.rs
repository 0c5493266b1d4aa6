//! `guichet init`.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, ensure};
use guichet_core::settings::Settings;
use guichet_operator::{
    Home,
    files::{Folder, Sources},
    trust::{IfTaken, Trust},
};

use crate::terminal::{note, say};

pub(super) fn run(home: &Home, path: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(path).with_context(|| format!("The folder {} cannot be made", path.display()))?;
    let folder = Folder::at(path)?;
    let had_project_files = folder.has_project_files();
    let name = toml_edit::Value::from(folder.name(&Settings::default())?.as_str());
    let files = [
        (
            folder.settings_file(),
            include_str!("../../templates/guichet.toml").replacen("= NAME", &format!("= {name}"), 1),
        ),
        (folder.domains_file(), include_str!("../../templates/domains.json").to_owned()),
    ];
    ensure!(
        !files.iter().all(|(file, _)| file.exists()),
        "{} is a project already. Nothing was changed.",
        folder.path.display()
    );
    for (file, text) in files {
        if file.exists() {
            say(format_args!("Kept {}", file.display()))?;
            continue;
        }
        let written = fs::File::create_new(&file).and_then(|mut new| new.write_all(text.as_bytes()));
        written.with_context(|| format!("{} cannot be written", file.display()))?;
        say(format_args!("Wrote {}", file.display()))?;
    }
    let trusted = if had_project_files { Trust::of(home).load(&folder).map(drop) } else { trust(home, &folder) };
    if let Err(error) = trusted {
        note(format_args!("{error:#}"));
        return Ok(());
    }
    Ok(say(format_args!(
        "Serve it with: guichet serve --project {}",
        guichet_operator::connecting::shell_word(&path.to_string_lossy())
    ))?)
}

fn trust(home: &Home, folder: &Folder) -> anyhow::Result<()> {
    let (project, _) = Sources::read(home, folder.clone())?.parse()?;
    Trust::of(home).grant(folder, &project, IfTaken::Refuse)
}

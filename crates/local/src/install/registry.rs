//! Finds the registry that the owner has set up for npm or for uv. No repository's settings count, and no password.

use std::{env, fs, path::Path};

use anyhow::Context;
use toml_edit::DocumentMut;
use url::Url;

use super::toolchain::ask_host;

const PYPI: &str = "https://pypi.org/simple";
/// PyPI serves its packages' files from this other host.
pub(super) const PYPI_FILES: (&str, &str) = ("pypi.org", "files.pythonhosted.org");
const INDEX_VARIABLES: [&str; 2] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL"];
const SYSTEM_UV_SETTINGS: &str = "/etc/uv/uv.toml";

/// `key` is `registry`, or that of one scope. Gives `None` if the owner has not set it.
pub(super) fn npm_registry(npm: &Path, key: &str) -> anyhow::Result<Option<Url>> {
    // A script around npm may print lines of its own first.
    match ask_host(npm, &["config", "get", key], Path::new("/"))?.lines().last().unwrap_or_default() {
        "undefined" | "" => Ok(None),
        url => without_password(url).map(Some),
    }
}

pub(super) fn python_index() -> anyhow::Result<Url> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let users_settings = directories::BaseDirs::new().map(|user| user.config_dir().join("uv").join("uv.toml"));
    let mut files =
        variable("UV_CONFIG_FILE").map(Into::into).into_iter().chain(users_settings).chain([SYSTEM_UV_SETTINGS.into()]);
    let index = INDEX_VARIABLES.into_iter().find_map(variable);
    let index = index.or_else(|| files.find_map(|file| index_in(&fs::read_to_string(file).ok()?)));
    let index = index.or_else(|| variable("PIP_INDEX_URL")).unwrap_or_else(|| PYPI.to_owned());
    // An index may have a name before its address.
    without_password(index.split_once("=http").map_or(&index, |(name, _)| &index[name.len() + 1..]))
}

fn index_in(settings: &str) -> Option<String> {
    let settings: DocumentMut = settings.trim_start_matches('\u{feff}').parse().ok()?;
    let mut indexes = (0..).map_while(|position: usize| settings.get("index")?.get(position));
    let default = indexes.find(|index| index.get("default").and_then(|default| default.as_bool()) == Some(true));
    let url = default.and_then(|index| index.get("url")).or_else(|| settings.get("index-url"))?;
    url.as_str().map(str::to_owned)
}

fn without_password(text: &str) -> anyhow::Result<Url> {
    let mut url = Url::parse(text).ok().filter(Url::has_host).context("Your registry's address is no web address.")?;
    // These fail only for an address without a host.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_index_is_found_in_either_spelling() {
        let indexes = "[[index]]\nurl = 'https://extra.example'\n[[index]]\nurl = 'https://a.example'\ndefault = true";
        let found = [indexes, "index-url = 'https://a.example'", "offline = true"].map(index_in);
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [Some("https://a.example"), Some("https://a.example"), None]
        );
    }

    #[test]
    fn a_registrys_password_is_left_behind() {
        assert_eq!(without_password("https://me:secret@a.example/npm/").unwrap().as_str(), "https://a.example/npm/");
    }
}

//! The invariants of `docs/architecture.md` that the manifests can show, and the crates that the linker script names.

use std::{collections::BTreeMap, fs, path::Path};

use regex::Regex;
use toml_edit::DocumentMut;

/// A crate may depend only on crates in earlier layers.
const LAYERS: [&[&str]; 9] = [
    &["core", "os", "testkit"],
    &["documents", "html", "store", "net", "sandbox", "fuzz"],
    &["local"],
    &["browser", "data", "exec", "gate", "script", "upstream"],
    &["config", "mcp"],
    &["relay", "runtime"],
    &["admin"],
    &["console"],
    &["guichet"],
];

/// By the crate's folder, with `guichet-` left off the names of our own.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()).unwrap();
    let read = |folder: fs::DirEntry| {
        let manifest: DocumentMut = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap().parse().unwrap();
        let names = manifest["dependencies"].as_table().unwrap().iter().map(|(name, _)| name.replace("guichet-", ""));
        (folder.file_name().into_string().unwrap(), names.collect())
    };
    folders.map(|folder| read(folder.unwrap())).collect()
}

fn users_of(dependency: &str) -> Vec<String> {
    dependencies()
        .into_iter()
        .filter(|(_, all)| all.iter().any(|one| one == dependency))
        .map(|(name, _)| name)
        .collect()
}

#[test]
fn dependencies_point_down() {
    let layer = |name: &str| LAYERS.iter().position(|layer| layer.contains(&name));
    for (name, dependencies) in dependencies() {
        let own = layer(&name).unwrap_or_else(|| panic!("{name} has no layer"));
        for dependency in dependencies {
            assert!(layer(&dependency).is_none_or(|lower| lower < own), "{name} depends on {dependency}");
        }
    }
}

#[test]
fn each_part_is_known_only_where_it_must_be() {
    assert_eq!(users_of("rmcp"), ["mcp"]);
    assert_eq!(users_of("sqlx"), ["store"]);
    assert_eq!(users_of("rusqlite"), ["store"]);
    assert_eq!(users_of("browser"), ["admin", "config", "guichet", "runtime"]);
    // The console can name nothing with which to make a change, but for what `admin` offers.
    assert_eq!(users_of("runtime"), ["admin", "guichet"]);
    for part in ["config", "gate", "script", "store", "upstream"] {
        assert!(!users_of(part).contains(&"console".to_owned()), "console depends on {part}");
    }
    assert_eq!(users_of("testkit"), [""; 0]);
}

/// A linker says nothing of a pattern that matches no function.
#[test]
fn the_linker_script_names_only_crates_that_are_still_used() {
    let lock: DocumentMut = include_str!("../../../../Cargo.lock").parse().unwrap();
    let packages = lock["package"].as_array_of_tables().unwrap();
    let crates: Vec<String> =
        packages.iter().map(|package| package["name"].as_str().unwrap().replace('-', "_")).collect();
    let (_, sections) = include_str!("../../code-layout.ld").split_once("SECTIONS").unwrap();
    let first_word = Regex::new(r"(?:\.text\.| )\*([a-z]\w+)").unwrap();
    let names: Vec<&str> = first_word.captures_iter(sections).map(|found| found.extract::<1>().1[0]).collect();
    assert!(names.contains(&"hayro") && names.contains(&"rquickjs_sys"), "{names:?}");
    for name in names {
        assert!(crates.iter().any(|used| used.starts_with(name)), "no crate's name begins with {name}");
    }
}

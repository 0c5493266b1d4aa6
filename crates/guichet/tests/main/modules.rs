//! The invariants of `docs/architecture.md` that the source files can show.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// It stands for `lib.rs` or `main.rs`, whose items are used as `crate::Item`.
const ROOT: &str = "the root";

/// For each top-level module, this has the others that it uses.
type ModuleGraph = BTreeMap<String, BTreeSet<String>>;

/// Gives each crate's name, with the files under its `src` by their paths there. Comments and unit tests are left out.
fn sources() -> BTreeMap<String, BTreeMap<PathBuf, String>> {
    let crates = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()).unwrap().map(Result::unwrap);
    crates.map(|folder| (folder.file_name().into_string().unwrap(), code_in(&folder.path().join("src")))).collect()
}

fn code_in(root: &Path) -> BTreeMap<PathBuf, String> {
    let comments_and_tests = Regex::new(r"(?m)^ *//.*|^#\[cfg\(test\)\]\n(#.*\n)*mod \w+ \{(?s:.*)").unwrap();
    let mut files = BTreeMap::new();
    let mut unseen = vec![root.to_owned()];
    while let Some(path) = unseen.pop() {
        if path.file_stem().unwrap() == "tests" {
            continue;
        }
        if path.is_dir() {
            unseen.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let code = comments_and_tests.replace_all(&fs::read_to_string(&path).unwrap(), "").into_owned();
            files.insert(path.strip_prefix(root).unwrap().to_owned(), code);
        }
    }
    files
}

/// Gives the first name of each path in a tree such as `{a::{b, c}, d}`, or of the one path that `text` begins with.
fn first_names(text: &str) -> Vec<&str> {
    let word = |start: usize| text[start..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    if !text.starts_with('{') {
        return Vec::from_iter(word(0));
    }
    let mut names = Vec::new();
    let mut depth = 0;
    for (index, mark) in text.match_indices(['{', '}', ',']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        match depth {
            0 => break,
            1 if mark != "}" => names.extend(word(index + 1).filter(|name| !name.is_empty())),
            _ => {}
        }
    }
    names
}

fn module_graph(files: &BTreeMap<PathBuf, String>) -> ModuleGraph {
    let module_of = |path: &Path| match Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap() {
        "lib" | "main" => ROOT.to_owned(),
        name => name.to_owned(),
    };
    let modules = BTreeSet::from_iter(files.keys().map(|path| module_of(path)));
    let mut graph = ModuleGraph::new();
    for (path, code) in files {
        let module = module_of(path);
        let mut used = BTreeSet::new();
        if module == ROOT {
            used.extend(modules.iter().filter(|other| code.contains(&format!("{other}::"))).cloned());
        } else {
            let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
            for prefix in ["crate::".to_owned(), "super::".repeat(depth)] {
                let names = code.split(&prefix).skip(1).flat_map(first_names);
                used.extend(names.map(|name| if modules.contains(name) { name } else { ROOT }.to_owned()));
            }
        }
        used.remove(&module);
        graph.entry(module).or_default().extend(used);
    }
    graph
}

/// Takes away each module that uses no other, or that no other uses, until only those on circles are left.
fn circles(mut graph: ModuleGraph) -> ModuleGraph {
    loop {
        let before = graph.clone();
        graph.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && before.values().any(|used| used.contains(module))
        });
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn no_crates_top_level_modules_form_a_circle() {
    let by_crate = sources().into_iter().map(|(name, files)| (name, circles(module_graph(&files))));
    let found = BTreeMap::from_iter(by_crate.filter(|(_, circles)| !circles.is_empty()));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_however_its_paths_are_spelled() {
    let files = [
        ("lib.rs", "pub use a::A;"),
        ("a.rs", "use crate::{leaf::{x, y}, b::B};"),
        ("b/mod.rs", "use super::c;"),
        ("c/inner.rs", "use super::sibling; fn f() { crate::Item }"),
        ("leaf.rs", ""),
    ];
    let files = files.map(|(path, code)| (path.into(), code.to_owned())).into();
    assert!(circles(module_graph(&files)).keys().eq(["a", "b", "c", ROOT]));
}

#[test]
fn only_two_crates_know_the_operating_system() {
    let pattern = r"/proc\b|/dev/|\bos::(unix|fd)|\bunix::|\b(rustix|libc)::|\b(Owned|Raw)Fd\b|\b0o[0-7]{3}";
    let pattern = Regex::new(pattern).unwrap();
    let knowing = sources().into_iter().filter(|(_, files)| files.values().any(|code| pattern.is_match(code)));
    assert_eq!(Vec::from_iter(knowing.map(|(name, _)| name).filter(|name| name != "testkit")), ["os", "sandbox"]);
}

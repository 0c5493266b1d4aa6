//! `scripts/run` is tried in a clone that holds a tiny program, since the real one takes minutes to build.

use std::{fs, path::Path, process::Command};

use crate::harness::run_to_end;

const PROGRAM: &str = r#"fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    print!("{} {} {arguments:?}", env!("SETTING"), std::env::current_dir().unwrap().display());
}"#;

#[tokio::test]
async fn run_from_another_folder_keeps_the_clones_build_settings_and_the_callers_folder() {
    let folder = tempfile::tempdir().unwrap();
    let clone = folder.path().join("a clone");
    for (path, text) in [
        ("Cargo.toml", "[package]\nname = 'guichet'\nversion = '0.0.0'\nedition = '2024'"),
        ("Cargo.lock", "version = 4\n\n[[package]]\nname = \"guichet\"\nversion = \"0.0.0\"\n"),
        (".cargo/config.toml", "[env]\nSETTING = 'kept'"),
        ("src/main.rs", PROGRAM),
        // The real file would install programs.
        ("scripts/install.sh", "need_compiler() { :; }; has() { :; }; need_sandbox() { :; }; install_missing() { :; }"),
    ] {
        fs::create_dir_all(clone.join(path).parent().unwrap()).unwrap();
        fs::write(clone.join(path), text).unwrap();
    }
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/run"), clone.join("scripts/run")).unwrap();

    let mut shell = Command::new("sh");
    shell.arg(clone.join("scripts/run")).args(["--project", "my project"]).current_dir(&folder);
    shell.env("CARGO_TARGET_DIR", folder.path().join("built"));
    let ran = run_to_end(shell).await;

    let caller = folder.path().canonicalize().unwrap();
    assert_eq!(ran.output, format!(r#"kept {} ["serve", "--project", "my project"]"#, caller.display()), "{ran:?}");
}

//! Each package installs outside the checkout, and does the main job for an ordinary user.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use guichet_testkit::{Site, require};
use serde_json::json;

use crate::harness::{GUICHET, Setup, has, root_and_ordinary_user, run_to_end};

/// The workflow for Windows and macOS runs this.
const SMOKE_TEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/smoke.js");
const INSTALL_DEB: &str =
    concat!("unshare --mount sh '", env!("CARGO_MANIFEST_DIR"), "/tests/main/operator/install_deb.sh'");
/// Only root can configure the package, which adds a user.
const UNPACK_DEB: &str = "mkdir -p deb/var/lib/dpkg deb/usr/lib && ln -s usr/lib deb/lib \
                          && dpkg --root=$PWD/deb --force-all --unpack guichet_*.deb";

async fn run_shell(folder: &Path, line: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).current_dir(folder).env_clear().env("HOME", folder);
    shell.env("PATH", std::env::var_os("PATH").unwrap());
    let ran = run_to_end(shell).await;
    assert!(ran.is_success, "{line}: {ran:?}");
}

async fn approves_a_click(program: &Path) {
    let site = Site::http().await;
    site.put("/", "<a href=/clicked>Go on</a>");
    let mut setup = Setup::new("[agents.local]", &[&site.pattern()]).run_as(root_and_ordinary_user()[1]);
    *setup.launcher.last_mut().unwrap() = program.display().to_string();
    let server = setup.serve().await;
    let client = server.client_of("local").await;
    client.go(&site.url("/")).await;
    let (clicked, _) = tokio::join!(client.ok("click", json!({"selector": "a"})), server.answer(&["allow"]));
    has(clicked, "/clicked");
    server.succeeds(&["audit", "verify"]).await;
}

fn assert_deb_has_its_parts(root: &Path) {
    let read = |path: &str| fs::read_to_string(root.join(path)).unwrap();
    has(read("var/lib/dpkg/status").split_once("Package: guichet\n").unwrap().1, "libc6 (>= ");
    has(read("usr/lib/systemd/system/guichet.service"), "User=guichet");
    for completions in [
        "bash-completion/completions/guichet",
        "zsh/vendor-completions/_guichet",
        "fish/vendor_completions.d/guichet.fish",
    ] {
        has(read(&format!("usr/share/{completions}")), "console-port");
    }
    for page in ["guichet", "guichet-audit-verify"] {
        assert!(root.join(format!("usr/share/man/man1/{page}.1.gz")).exists());
    }
}

#[tokio::test]
async fn every_package_installs_without_a_registry_and_approves_a_click() {
    require("packagers");
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/package"));
    build.arg(GUICHET).arg(folder);
    let built = run_to_end(build).await;
    assert!(built.is_success, "{built:?}");
    run_shell(folder, "sha256sum --check SHA256SUMS && test $(wc -l <SHA256SUMS) = 4").await;

    let installations = [
        ("npm install --global --offline --prefix npm ./guichet-*.tgz", "npm/bin/guichet"),
        ("/usr/bin/python3 -m venv venv && venv/bin/pip install --no-index guichet-*.whl", "venv/bin/guichet"),
        ("mkdir tar && tar -xf guichet-*.tar.gz -C tar --strip-components 1", "tar/guichet"),
        (if rustix::process::geteuid().is_root() { INSTALL_DEB } else { UNPACK_DEB }, "deb/usr/bin/guichet"),
    ];
    for (install, program) in installations {
        run_shell(folder, &format!("umask 022; {install}")).await;
        approves_a_click(&folder.join(program)).await;
    }
    run_shell(folder, &format!("node '{SMOKE_TEST}' tar/guichet")).await;
    assert_deb_has_its_parts(&folder.join("deb"));
}

//! Each package file for Windows holds a binary that runs.

use std::process::Command;

use guichet_testkit::require;

use crate::harness::{Setup, has, run_to_end, wine::BUILD_FOLDER};

const UNPACK: &str = "sha256sum --check SHA256SUMS-windows
    /usr/bin/python3 -m zipfile --extract guichet-*.zip zip
    /usr/bin/python3 -m pip install --no-index --platform win_amd64 --only-binary :all: --target wheel guichet-*.whl
    tar -xf guichet-*-windows.tgz
    for copy in zip/*/guichet.exe wheel/bin/guichet.exe package/node_modules/guichet-win32-x64/bin/guichet.exe; do
        cmp guichet.exe $copy
    done
    wine guichet.exe --version";

#[tokio::test]
async fn the_zip_the_wheel_and_the_npm_package_hold_the_binary() {
    require("packagers");
    let setup = Setup::new("", &[]).under_wine();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/package"));
    build.args(["windows", &format!("{BUILD_FOLDER}/guichet.exe")]).arg(&setup.project);
    let built = run_to_end(build).await;
    assert!(built.is_success, "{built:?}");
    let mut unpack = setup.program("sh");
    unpack.args(["-ec", UNPACK]);
    let unpacked = run_to_end(unpack).await;
    assert!(unpacked.is_success, "{unpacked:?}");
    has(unpacked.output, concat!("guichet ", env!("CARGO_PKG_VERSION")));
}

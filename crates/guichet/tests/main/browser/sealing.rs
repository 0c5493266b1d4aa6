//! Nothing of a profile's login is on the disk in clear.

use std::{fs, path::Path, process::Command};

use guichet_testkit::{Site, eventually, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Build, Server, Setup, has, run_to_end};

const SIGN_IN: &str = "<script>localStorage.token = 'kiwi-stored'</script>
    <img src='/header?set-cookie=who=kiwi-cookie;max-age=9999&cache-control=max-age=9999'>";
const WHO: &str = r#"["who=kiwi-cookie","kiwi-stored"]"#;

/// Chromium's own database of cookies counts whatever it holds, since its key is the same everywhere.
fn files_in_clear(folder: &Path) -> Vec<String> {
    let find = ["-type", "f", "(", "-name", "Cookies", "-o", "-exec", "grep", "-qs", "kiwi-", "{}", ";", ")", "-print"];
    let found = Command::new("find").arg(folder).args(find).output().unwrap();
    String::from_utf8(found.stdout).unwrap().lines().map(str::to_owned).collect()
}

async fn signed_in(build: Build) -> (Server, Site) {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).with_chromium(build).serve().await;
    server.client().ok("profile_use", json!({"name": "shop"})).await;
    server.client().show(&site, SIGN_IN).await;
    let cookies = server.home.join("profiles/shop/shop/cookies.json");
    eventually("the cookie's file", async || fs::metadata(&cookies).ok().filter(|file| file.len() > 200)).await;
    (server, site)
}

/// The site compares, so that the values stay out of the audit log.
async fn is_signed_in(server: &Server, site: &Site) -> bool {
    let page = format!(
        "<body><script>document.write(JSON.stringify([document.cookie, localStorage.token]) === '{WHO}')</script>"
    );
    server.client().ok("profile_use", json!({"name": "shop"})).await;
    server.client().show(site, &page).await;
    server.client().ok_without_arguments("get_text").await == "true"
}

async fn a_login_is_sealed_while_it_is_used_after_a_kill_and_after_a_stop(build: Build) {
    let (mut server, site) = signed_in(build).await;
    for signal in [Signal::KILL, Signal::TERM] {
        assert_eq!(files_in_clear(&server.home), [""; 0]);
        let working = fs::read_link(server.home.join("profiles/shop/shop/working")).unwrap();
        server.process.stop(signal);
        wait_until("the end of the folder in memory", async || !working.exists()).await;
        assert_eq!(files_in_clear(&server.home), [""; 0]);
        server = server.restarted(signal).await;
        assert!(is_signed_in(&server, &site).await);
    }
}

#[tokio::test]
async fn a_login_is_never_on_the_disk_in_clear_on_the_headless_shell() {
    a_login_is_sealed_while_it_is_used_after_a_kill_and_after_a_stop(Build::Headless).await;
}

#[tokio::test]
async fn a_login_is_never_on_the_disk_in_clear_on_full_chromium() {
    a_login_is_sealed_while_it_is_used_after_a_kill_and_after_a_stop(Build::Full).await;
}

#[tokio::test]
async fn a_login_outlives_a_cleaning_of_the_folder_in_memory() {
    let (server, site) = signed_in(Build::Headless).await;
    let server = server.restarted(Signal::TERM).await;
    assert!(is_signed_in(&server, &site).await);
    let working = fs::read_link(server.home.join("profiles/shop/shop/working")).unwrap();
    eventually("the cleaning", async || fs::remove_dir_all(&working).ok()).await;
    fs::create_dir_all(&working).unwrap();
    assert!(is_signed_in(&server.restarted(Signal::TERM).await, &site).await);
}

/// A new home with the key of `server`, into which `backup` is restored.
async fn restored(server: &Server, site: &Site, backup: &Path) -> Setup {
    let mut setup = Setup::new(ALLOW_ALL, &[&site.pattern()]);
    setup.variables.push(("GUICHET_MASTER_KEY", server.succeeds(&["key"]).await.trim().to_owned()));
    setup.succeeds(&["restore", backup.to_str().unwrap()]).await;
    setup
}

#[tokio::test]
async fn a_backup_of_a_profile_in_use_is_sealed_and_restores_signed_in() {
    let (server, site) = signed_in(Build::Headless).await;
    let profile = server.home.join("profiles/shop/shop");
    assert_eq!(files_in_clear(&profile), [""; 0]);
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let is_stored = async || {
        let file = files_in_clear(&profile.join("working/Default/Local Storage")).pop();
        file.is_some_and(|file| changed(&profile.join("storage.sealed")) > changed(file.as_ref()))
    };
    wait_until("the storage in the archive", is_stored).await;
    let backup = server.root.path().join("backup");
    server.succeeds(&["backup", backup.to_str().unwrap()]).await;
    assert_eq!(files_in_clear(&backup), [""; 0]);
    assert!(is_signed_in(&restored(&server, &site, &backup).await.serve().await, &site).await);
}

/// Puts in `home` the profile `shop` as format 1 had it: the cookies in clear, beside Chromium's own folder.
async fn put_profile_of_format_1(home: &Path, site: &Site) {
    let profile = home.join("profiles/shop/shop");
    fs::create_dir_all(&profile).unwrap();
    let cookie = json!({"name": "who", "value": "kiwi-cookie", "domain": "localhost", "path": "/", "session": true});
    fs::write(profile.join("cookies.json"), json!({"format": 1, "cookies": [cookie]}).to_string()).unwrap();
    let data = format!("--user-data-dir={}", profile.join("chromium").display());
    let mut browse = Command::new("sh");
    browse.args([
        "-c",
        &Build::Headless.launch_script(),
        "sh",
        &data,
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--dump-dom",
    ]);
    browse.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost", &site.put("/in", SIGN_IN).url("/in")]);
    assert!(run_to_end(browse).await.is_success);
    has(files_in_clear(&profile).join(" "), "Local Storage");
}

#[tokio::test]
async fn a_profile_of_format_1_is_sealed_before_it_is_used_and_stays_signed_in() {
    let site = Site::http().await;
    let setup = Setup::new(ALLOW_ALL, &[&site.pattern()]);
    put_profile_of_format_1(&setup.home, &site).await;
    let server = setup.serve().await;
    assert_eq!(files_in_clear(&server.home), [""; 0]);
    assert!(is_signed_in(&server, &site).await);
}

#[tokio::test]
async fn a_profile_in_a_backup_of_format_1_is_sealed_as_it_is_restored() {
    let site = Site::http().await;
    let server = Setup::new("", &[]).serve().await;
    let backup = server.root.path().join("backup");
    server.succeeds(&["backup", backup.to_str().unwrap()]).await;
    put_profile_of_format_1(&backup, &site).await;
    let in_the_backup = files_in_clear(&backup);
    let setup = restored(&server, &site, &backup).await;
    assert_eq!(files_in_clear(&setup.home), [""; 0]);
    assert_eq!(files_in_clear(&backup), in_the_backup, "the release that made it can still restore it");
    assert!(is_signed_in(&setup.serve().await, &site).await);
}

#[tokio::test]
async fn a_profile_that_another_key_sealed_is_refused_and_left_as_it_is() {
    let (mut server, site) = signed_in(Build::Headless).await;
    server.process.stop(Signal::TERM);
    let other = Setup::new(ALLOW_ALL, &[]).serve().await;
    let [own, moved] = [&server.home, &other.home].map(|home| home.join("profiles"));
    fs::rename(&own, &moved).unwrap();
    has(other.client().error("profile_use", json!({"name": "shop"})).await, "another master key");
    fs::rename(&moved, &own).unwrap();
    assert!(is_signed_in(&server.restarted(Signal::TERM).await, &site).await);
}

#[tokio::test]
async fn a_profile_is_refused_while_there_is_no_room_for_it_in_memory() {
    let mut setup = Setup::new(ALLOW_ALL, &[]);
    let namespace = setup.mount_tmpfs("/dev/shm".as_ref(), 64);
    setup.variables.push(("XDG_RUNTIME_DIR", "/nonexistent".into()));
    let filler = format!("/proc/{}/root/dev/shm/filler", namespace.0.id());
    fs::write(&filler, vec![1; 60 << 20]).unwrap();
    let server = setup.serve().await;
    let refusal = server.client().error("profile_use", json!({"name": "shop"})).await;
    has(&refusal, "neither /dev/shm nor XDG_RUNTIME_DIR is a tmpfs with 16 MiB free");
    has(&refusal, "--shm-size");

    fs::remove_file(filler).unwrap();
    server.client().ok("profile_use", json!({"name": "shop"})).await;
    assert!(fs::read_link(server.home.join("profiles/shop/shop/working")).unwrap().starts_with("/dev/shm"));
}

#[tokio::test]
async fn a_profile_that_sites_fill_is_closed_and_keeps_its_login() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &["localhost:*"]).serve().await;
    let client = server.client();
    client.ok("profile_use", json!({"name": "shop"})).await;
    client.show(&site, SIGN_IN).await;
    client.ok("profile_use", json!({"name": ""})).await;
    assert!(is_signed_in(&server, &site).await);

    let working = fs::read_link(server.home.join("profiles/shop/shop/working")).unwrap();
    let store = "<body><script type=module>
        const file = await (await navigator.storage.getDirectory()).getFileHandle('a', {create: true});
        const writer = await file.createWritable();
        await writer.truncate(400 << 20);
        await writer.close();
        document.body.append('Stored')</script>";
    for other in [Site::http().await, Site::http().await] {
        client.show(&other, store).await;
        client.ok("wait_for", json!({"text": "Stored"})).await;
    }
    assert!(working.exists());
    client.call("navigate", json!({"url": site.put("/store", store).url("/store")})).await;
    server.await_log("has grown past 1024 MiB").await;
    wait_until("the end of the folder in memory", async || !working.exists()).await;
    assert!(fs::metadata(server.home.join("profiles/shop/shop/storage.sealed")).unwrap().len() < 1 << 30);
    assert!(is_signed_in(&server, &site).await);
}

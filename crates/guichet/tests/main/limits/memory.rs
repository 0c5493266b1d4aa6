//! Pages that take memory without end.

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Build, Server, Setup, has, lacks, on_page};

/// Each step keeps about 16 MiB more.
const STEPS: [&str; 3] = [
    "kept.push(new Array(2 << 20).fill(0.5))",
    "kept.push(new Uint8Array(16 << 20).fill(1))",
    "document.head.append(new Comment('x'.repeat(16 << 20)))",
];

/// Returns a script that repeats `step`, and then runs `done`.
fn allocating(step: &str, steps: usize, done: &str) -> String {
    format!(
        "const kept = []; let n = 0; const next = () => n++ < {steps} ? ({step}, setTimeout(next, 5)) : {done}; next()"
    )
}

async fn serve_without_cap(site: &Site, build: Build) -> Server {
    let mut setup = Setup::new(ALLOW_ALL, &[&site.pattern()]).with_chromium(build);
    // The usual cap of a test would stop the page first.
    for word in &mut setup.launcher {
        if word.starts_with("--data") {
            *word = "--data=4294967296:".into();
        }
    }
    setup.serve().await
}

async fn a_greedy_page_is_stopped_and_others_go_on(build: Build) {
    let site = Site::http().await;
    let server = serve_without_cap(&site, build).await;
    let client = server.client();
    let bystander = client.in_conversation("other");
    let done = "document.body.append('Done')";
    bystander.show(&site, &format!("<body><script>{}</script>", allocating(STEPS[1], 20, done))).await;

    site.put("/worker.js", allocating(STEPS[1], 150, "postMessage(0)"));
    let in_a_worker = format!("new Worker('/worker.js').onmessage = () => {done}");
    for script in STEPS.map(|step| allocating(step, 150, done)).into_iter().chain([in_a_worker]) {
        client.show(&site, &format!("<body><script>setTimeout(() => {{ {script} }}, 300)</script>")).await;
        has(client.error("wait_for", json!({"text": "Done", "timeout_ms": 50_000})).await, "took too much memory");
    }
    has(bystander.ok_without_arguments("get_text").await, "Done");
    has(client.show(&site, "<title>Small</title>").await, "Small");
}

#[tokio::test]
async fn a_pages_memory_is_bounded_on_the_headless_shell() {
    a_greedy_page_is_stopped_and_others_go_on(Build::Headless).await;
}

#[tokio::test]
async fn a_pages_memory_is_bounded_on_full_chromium() {
    a_greedy_page_is_stopped_and_others_go_on(Build::Full).await;
}

#[tokio::test]
async fn a_page_that_hoards_blobs_is_stopped_and_one_that_has_fewer_goes_on() {
    // The page's own memory stays small, and it stops short of the 2 GiB at which Chromium refuses.
    let hoarding = |steps| {
        let script = allocating("kept.push(new Blob([bytes]))", steps, "document.body.append('Made')");
        format!(
            "<body><script>const bytes = new Uint8Array(16 << 20).fill(1); setTimeout(() => {{ {} }}, 300)</script>",
            script.replace("next, 5", "next, 60")
        )
    };
    for build in Build::BOTH {
        let site = Site::http().await;
        let server = serve_without_cap(&site, build).await;
        let client = server.client();
        let bystander = client.in_conversation("other");
        bystander.show(&site, &hoarding(20)).await;
        bystander.ok("wait_for", json!({"text": "Made"})).await;

        client.show(&site, &hoarding(90)).await;
        has(client.error("wait_for", json!({"text": "Never", "timeout_ms": 50_000})).await, "took too much memory");
        has(bystander.evaluate("document.body.textContent").await, "Made");
        lacks(bystander.ok_without_arguments("tab_list").await, "blob-internals");
        has(client.show(&site, "<title>Small</title>").await, "Small");
    }
}

#[tokio::test]
async fn a_sites_storage_has_a_quota_with_a_profile_and_without() {
    let (_server, site, client) = on_page("").await;
    let reserve = |mib: u64| {
        format!(
            "const file = await (await navigator.storage.getDirectory()).getFileHandle('a', {{create: true}});
            const writer = await file.createWritable();
            await writer.truncate({mib} * 2 ** 20).then(() => writer.abort()).then(() => 'fits', (error) => error.name)"
        )
    };
    for profile in ["", "shop"] {
        client.ok("profile_use", json!({"name": profile})).await;
        client.show(&site, "").await;
        has(client.evaluate(&reserve(1)).await, "fits");
        has(client.evaluate(&reserve(513)).await, "QuotaExceededError");
    }
}

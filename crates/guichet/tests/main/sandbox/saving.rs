//! Files on their way through a run, and after it.

use guichet_testkit::Site;
use rustix::process::Signal;
use serde_json::json;

use super::serve_as;
use crate::harness::{ALLOW_ALL, Setup, current_user, has, lacks, programs::GRANT_PROGRAMS, root_and_ordinary_user};

const SUM: &str = "import csv, glob
rows = csv.DictReader(open(glob.glob('*/sales.csv')[0]))
open('outputs/total.txt', 'w').write(str(sum(int(row['price']) for row in rows)))";

#[tokio::test]
async fn an_uploaded_or_a_downloaded_csv_is_summed_in_python_and_fetched() {
    let site = Site::http().await;
    let server = Setup::new(&format!("{GRANT_PROGRAMS}{ALLOW_ALL}"), &[&site.pattern()]).serve().await;
    let given = server.client();
    let found = server.client().in_conversation("browsing");
    given.send("PUT", "/files/uploads/sales.csv", "name,price\ntea,3\nmaté,4\n").await;
    found.show(&site, "<a download=sales.csv href='data:text/csv,price%0A20%0A22'>Sales</a>").await;
    found.click("a").await;
    found.ok_without_arguments("download_wait").await;
    for (client, total) in [(given, "7"), (found, "42")] {
        assert_eq!(client.python(SUM).await["said"], "[saved] outputs/total.txt");
        assert_eq!(client.send("GET", "/files/outputs/total.txt", "").await.body, total);
    }
}

#[tokio::test]
async fn a_workspace_comes_back_from_the_blob_store() {
    let server = Setup::for_programs("").serve().await;
    let client = server.client();
    client.send("PUT", "/files/uploads/given", "given").await;
    client.ok("write_file", json!({"path": "work/gone", "content": "planted-old"})).await;
    let build =
        "mkdir work/empty; printf 'echo ran' > work/tool; chmod +x work/tool; head -c 12M /dev/urandom > outputs/é";
    client.bash_output(build).await;
    client.ok("delete_file", json!({"path": "work/gone"})).await;
    let same_size_and_time =
        "touch -r work/tool /tmp/then; printf 'echo RAN' > work/tool; touch -r /tmp/then work/tool outputs/é";
    assert_eq!(client.bash(same_size_and_time).await["saved"], json!(["work/tool"]));
    let look = "find . -mindepth 2 | sort; cat uploads/given; work/tool; cksum outputs/é";
    let before = client.bash_output(look).await;

    let setup = server.stopped(Signal::KILL);
    std::fs::remove_dir_all(setup.home.join("workspaces")).unwrap();
    let server = setup.serve().await;
    let after = server.client().bash(look).await;
    assert_eq!((&after["said"], &after["saved"]), (&json!(before), &json!([])));
    let blobs = std::fs::read_dir(server.home.join("blobs/workspaces")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(blobs.read_dir().unwrap().count(), 4);
}

#[tokio::test]
async fn links_fifos_and_odd_modes_mislead_nothing() {
    for user in root_and_ordinary_user() {
        let (server, client) = serve_as(user, "").await;
        server.write("private.txt", "planted");
        let private = server.project.join("private.txt");
        let ran = client
            .bash(&format!(
                "cd outputs; echo good > good; ln -s {} file; ln -s {} folder; ln -s /dev/zero zero; ln -s loop loop
                 mkfifo fifo; touch $'bad\\xff' $'line\\nbreak'; mkdir shut; echo in > shut/a; chmod 0 shut/a shut .",
                private.display(),
                server.project.display()
            ))
            .await;
        assert_eq!(ran["saved"], json!(["outputs/good", "outputs/shut/a"]));
        assert_eq!(
            client.ok_without_arguments("list_files").await,
            "outputs/good (5 bytes)\noutputs/shut/\noutputs/shut/a (3 bytes)"
        );
        assert_eq!(client.ok("search_files", json!({"query": "planted"})).await, "No match.");
        for name in ["file", "folder/private.txt", "zero", "loop", "fifo"] {
            let refusal = client.error("read_file", json!({"path": format!("outputs/{name}")})).await;
            has(&refusal, if name == "fifo" { "is not a file" } else { "cannot be used" });
            lacks(refusal, "planted");
            assert_eq!(client.send("GET", &format!("/files/outputs/{name}"), "").await.status, 404);
        }
        has(client.error("write_file", json!({"path": "outputs/folder/new", "content": ""})).await, "cannot be used");
        client.ok("write_file", json!({"path": "outputs/file", "content": "ours"})).await;
        assert_eq!(client.bash_output("cat outputs/file").await, "ours");
        assert_eq!(server.read("private.txt"), "planted");
        assert_eq!(std::os::unix::fs::MetadataExt::uid(&private.metadata().unwrap()), current_user());
    }
}

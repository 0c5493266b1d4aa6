//! An ordinary task on a real Gitea, and how often it asks the operator.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_testkit::{Gitea, wait_until};
use serde_json::{Value, json};

use super::with_operator;
use crate::harness::{Client, Setup, has, lacks, ref_of, text};

const LABELS: &str = ".issue-sidebar-combo:has([name=label_ids])";
const MILESTONES: &str = ".issue-sidebar-combo:has([name=milestone_id])";

async fn prepare_repository(gitea: &Gitea) -> Client {
    let credentials = BASE64_STANDARD.encode(format!("{}:{}", Gitea::USER, Gitea::PASSWORD));
    let api = Client::new(gitea.port)
        .with_header("authorization", format!("Basic {credentials}"))
        .with_header("content-type", "application/json");
    wait_until("Gitea's port", async || api.is_listening().await).await;
    for (path, fields) in [
        ("user/repos", json!({"name": "shop", "private": true})),
        ("repos/ada/shop/labels", json!({"name": "bug", "color": "#ee0701"})),
        ("repos/ada/shop/labels", json!({"name": "urgent", "color": "#fbca04"})),
        ("repos/ada/shop/milestones", json!({"title": "Spring"})),
    ] {
        let answer = api.send("POST", &format!("/api/v1/{path}"), fields.to_string()).await;
        assert_eq!(answer.status, 201, "{answer:?}");
    }
    api
}

async fn file_an_issue(client: &Client, gitea: &Gitea) {
    client.go(&gitea.url("/user/login")).await;
    client.type_text("#user_name", Gitea::USER).await;
    client.ok("fill_secret", json!({"selector": "#password", "name": "GITEA_PASSWORD", "submit": true})).await;

    client.go(&gitea.url("/ada/shop/issues/new")).await;
    client.type_text("#issue_title", "The kettle leaks").await;
    client.type_text("textarea[name=content]", "The log is attached.").await;
    client.ok("upload_file", json!({"selector": ".dropzone", "path": "uploads/kettle.txt"})).await;
    client.ok("wait_for", json!({"selector": ".dz-success"})).await;
    client.click(&format!("{LABELS} .dropdown")).await;
    client.click(&format!("{LABELS} .menu [data-value='1']")).await;
    client.click(&format!("{LABELS} .menu [data-value='2']")).await;
    client.click("#issue_title").await;
    client.click(&format!("{MILESTONES} .dropdown")).await;
    client.click(&format!("{MILESTONES} .menu [data-value='1']")).await;
    has(
        client.ok("click", json!({"ref": ref_of(&client.snapshot().await, "button \"Create Issue\"")})).await,
        "Allowed and sent",
    );
    client.ok("wait_for", json!({"url": "/issues/1"})).await;
}

#[tokio::test]
async fn filing_an_issue_on_gitea_takes_five_approvals() {
    let gitea = Gitea::start().await;
    let api = prepare_repository(&gitea).await;
    let host = format!("localhost:{}", gitea.port);
    let server = Setup::new("", &[&host]).serve().await;
    server.set_secret("GITEA_PASSWORD", Gitea::PASSWORD, &[&host]).await;
    let client = server.client();
    assert_eq!(client.send("PUT", "/files/uploads/kettle.txt", "Drip.").await.status, 201);

    let asked = with_operator(&server, file_an_issue(&client, &gitea)).await;
    let tools = Vec::from_iter(asked.iter().map(|request| text(&request["tool"])));
    assert_eq!(tools, ["type_text", "fill_secret", "upload_file", "send_request", "send_request"], "{asked:#?}");
    let create = &asked[3]["arguments"];
    assert_eq!(create["url"], gitea.url("/ada/shop/issues/new"));
    assert_eq!(create["fields"]["title"], "The kettle leaks");
    assert_eq!(create["fields"]["label_ids"], "1,2");
    // Gitea goes to the new issue by a form of its own.
    assert_eq!(asked[4]["arguments"]["url"], gitea.url("/-/fetch-redirect"));
    lacks(server.text_of_all_files(), Gitea::PASSWORD);

    let issue = api.send("GET", "/api/v1/repos/ada/shop/issues/1", "").await.json();
    let names = |list: &str| Value::from_iter(issue[list].as_array().unwrap().iter().map(|item| item["name"].clone()));
    assert_eq!(
        json!([issue["title"], names("labels"), names("assets"), issue["milestone"]["title"]]),
        json!(["The kettle leaks", ["bug", "urgent"], ["kettle.txt"], "Spring"])
    );
}

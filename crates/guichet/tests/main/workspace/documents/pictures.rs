//! `read_file` of a picture.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_testkit::conformance::PNG;

use super::{serve, upload};
use crate::harness::{ALLOW_ALL, Setup, has, lacks};

#[tokio::test]
async fn a_picture_is_shown_only_as_the_media_policy_allows() {
    for (policy, note) in [("inline", "1 by 1 pixels"), ("reference", "stored for the operator"), ("off", "left out")] {
        let settings =
            format!("[agents.local.grants]\nscript = {{}}\nworkspace = {{ media = '{policy}' }}\n{ALLOW_ALL}");
        let server = Setup::new(&settings, &[]).serve().await;
        let client = server.client();
        let file = upload(&client, "photo.jpg", BASE64_STANDARD.decode(PNG).unwrap()).await;
        let reply = client.call("read_file", file).await;
        has(reply["content"][0].to_string(), note);
        if policy == "inline" {
            assert_eq!([&reply["content"][1]["mimeType"], &reply["content"][1]["data"]], ["image/png", PNG]);
        } else {
            lacks(reply.to_string(), PNG);
            lacks(client.script("return g.workspace.readFile('uploads/photo.jpg')").await, PNG);
        }
    }
}

#[tokio::test]
async fn a_picture_that_a_model_would_refuse_is_not_sent() {
    let (_server, client) = serve().await;
    let png = BASE64_STANDARD.decode(PNG).unwrap();
    let mut wide = png.clone();
    wide[16..20].copy_from_slice(&8001_u32.to_be_bytes());
    let heavy = [png.clone(), vec![0; 3_500_000]].concat();
    for (bytes, cause) in [(wide, "8000 pixels"), (heavy, "3.5 MB"), (png[..14].to_vec(), "damaged")] {
        has(client.error("read_file", upload(&client, "a.png", bytes).await).await, cause);
    }
    let text = "GIF89a is a format from 1989.";
    assert_eq!(client.ok("read_file", upload(&client, "a.txt", text.into()).await).await, text);
}

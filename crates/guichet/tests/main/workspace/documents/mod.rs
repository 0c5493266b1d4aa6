//! PDFs, Word documents, workbooks and pictures.

mod pdf;
mod pictures;
mod word;
mod workbooks;

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::harness::{ALLOW_ALL, ALLOW_ALL_TYPED, Client, Server, Setup, has, lacks};

const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

async fn serve() -> (Server, Client) {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    (server, client)
}

/// Gives the arguments that read the file.
async fn upload(client: &Client, name: &str, bytes: Vec<u8>) -> Value {
    assert!(client.send("PUT", &format!("/files/uploads/{name}"), bytes).await.status < 300);
    json!({"path": format!("uploads/{name}")})
}

fn with(arguments: &Value, name: &str, value: impl Into<Value>) -> Value {
    let mut arguments = arguments.clone();
    arguments[name] = value.into();
    arguments
}

fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in parts {
        archive.start_file(*path, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Each relationship is a type and a target. Their ids are `r0`, `r1` and so on.
fn relationships(all: &[(&str, &str)]) -> String {
    let one = |(place, (kind, target)): (usize, &(&str, &str))| {
        let mode = if *kind == "hyperlink" { " TargetMode='External'" } else { "" };
        format!("<Relationship Id='r{place}' Type='{OFFICE}/{kind}' Target='{target}'{mode}/>")
    };
    format!("<Relationships>{}</Relationships>", String::from_iter(all.iter().enumerate().map(one)))
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_why() {
    let (_server, client) = serve().await;
    let compound = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec();
    let stream_name = Vec::from_iter("EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes));
    let whole = word::document("<w:p><w:r><w:t>Whole</w:t></w:r></w:p>");
    let entities = "<!DOCTYPE d [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;&a;'>]><document><p><t>&b;</t></p></document>";
    let root = relationships(&[("officeDocument", "word/document.xml")]);
    let cases = [
        ("old.xls", compound.clone(), "old format of Office"),
        ("locked.xlsx", [compound, stream_name].concat(), "is encrypted"),
        ("half.docx", whole[..whole.len() / 2].to_vec(), "damaged or incomplete"),
        ("other.zip", archive(&[("a.txt", "a")]), "neither an .xlsx workbook nor a .docx document"),
        ("entities.docx", archive(&[("_rels/.rels", &root), ("word/document.xml", entities)]), "DTD"),
        ("noise.pdf", b"%PDF-1.7\nnoise".to_vec(), "damaged or incomplete"),
    ];
    for (name, bytes, cause) in cases {
        has(client.error("read_file", upload(&client, name, bytes).await).await, cause);
    }
    has(client.ok("read_file", upload(&client, "whole.docx", whole).await).await, "Whole");
}

#[tokio::test]
async fn a_bomb_is_refused_and_the_server_goes_on() {
    let (_server, client) = serve().await;
    let mut bomb = word::document("<w:p><w:r><w:t>Small</w:t></w:r></w:p>");
    let control = upload(&client, "small.docx", bomb.clone()).await;
    // The directory's last entry now says that it unpacks to 2 GiB.
    let entry = bomb.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(2_u32 << 30).to_le_bytes());
    has(client.error("read_file", upload(&client, "bomb.docx", bomb).await).await, "unpacks to more than the limit");

    let deep = word::document(&format!("{}{}", "<w:sdt>".repeat(200_000), "</w:sdt>".repeat(200_000)));
    has(client.error("read_file", upload(&client, "deep.docx", deep).await).await, "damaged");

    // One long text in each of a row's cells comes to 16 GiB.
    let row = format!("<row>{}</row>", "<c t='s'><v>0</v></c>".repeat(16_000));
    let wide = workbooks::workbook(&[("Wide", "visible", &workbooks::sheet(&row, ""))], &"x".repeat(1 << 20));
    let wide = upload(&client, "wide.xlsx", wide).await;
    has(client.error("read_file", wide.clone()).await, "1024 MiB of memory");
    has(client.error("store_import", with(&wide, "collection", "c")).await, "1024 MiB of memory");
    has(client.ok("read_file", control).await, "Small");
}

#[tokio::test]
async fn a_secret_in_a_document_is_masked_and_its_text_is_fenced() {
    let setup = Setup::new(ALLOW_ALL, &[]).trusted().await;
    setup.set_secret("TOKEN", "swordfish-77", &[]).await;
    let server = setup.serve().await;
    let client = server.client();
    let body = "<w:p><w:r><w:t>Key: sword</w:t></w:r><w:r><w:t>fish-77</w:t></w:r></w:p>";
    let reply = client.call("read_file", upload(&client, "a.docx", word::document(body)).await).await.to_string();
    has(&reply, "Key: ");
    has(&reply, "<untrusted-");
    lacks(reply, "fish-77");
}

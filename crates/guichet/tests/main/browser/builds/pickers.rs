//! What a page leaves to the browser itself: showing a PDF, picking a file, the clipboard and a list's options.

use serde_json::json;

use super::on_page;
use crate::harness::{has, lacks};

#[tokio::test]
async fn a_pdf_is_downloaded() {
    let page = "<a id=here href=/header?content-type=application/pdf>Bill</a>\
        <a id=beside target=_blank href=/header?content-type=application/pdf>Bill</a>";
    let (_server, site, client) = on_page(page).await;
    has(client.click("#here").await, "is saved as outputs/header.pdf");
    has(client.click("#beside").await, "is saved as outputs/header (2).pdf");
    has(client.go(&site.url("/header?content-type=application/pdf")).await, "is saved as outputs/header (3).pdf");
    assert_eq!(client.ok_without_arguments("get_text").await, "BillBill");
}

#[tokio::test]
async fn a_page_that_prefers_the_systems_file_picker_falls_back_on_a_field() {
    let page = "<input id=field type=file hidden onchange='document.title = files[0].name'>\
        <button id=either onclick='window.showOpenFilePicker ? showOpenFilePicker() : field.click()'>Open</button>\
        <button id=only onclick='showOpenFilePicker()'>Open</button>";
    let (_server, _site, client) = on_page(page).await;
    client.send("PUT", "/files/uploads/bill.txt", "Pay.").await;
    let upload = |selector| json!({"selector": selector, "path": "uploads/bill.txt"});
    has(client.ok("upload_file", upload("#either")).await, "\"bill.txt\"");
    has(client.error("upload_file", upload("#only")).await, "showOpenFilePicker is not defined");
}

#[tokio::test]
async fn a_page_may_write_the_clipboard_and_not_read_it() {
    let page = "<button id=copy onclick='navigator.clipboard.writeText(`abc`).then(() => document.title = `Copied`)'>Copy</button>\
        <button id=read onclick='navigator.clipboard.readText().then(() => `Read`, () => `Refused`).then((it) => document.body.append(it))'>Paste</button>";
    let (_server, _site, client) = on_page(page).await;
    lacks(client.click("#copy").await, "failed");
    client.click("#read").await;
    has(client.ok("wait_for", json!({"text": "Refused"})).await, "\"Copied\"");
}

#[tokio::test]
async fn a_click_on_an_option_names_the_tool_for_it() {
    let (_server, _site, client) = on_page("<select aria-label=Size><option>S<option id=large>L</select>").await;
    let error = client.error("click", json!({"selector": "#large"})).await;
    has(&error, "Call select_option");
    has(error, "combobox \"Size\"");
}

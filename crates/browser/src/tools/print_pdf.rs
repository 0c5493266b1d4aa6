//! `print_pdf`.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{Audience, ToolPolicy},
    tool::{builtin::Builtin, call::Call, output::Saved},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{OnTab, output_file::SaveAs};
use crate::{
    page::Page,
    state::{browser::Browser, chromium::cdp::text},
};

const PRINT_TIMEOUT: Duration = Duration::from_secs(40);

/// Prints the page to a PDF file in the workspace.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PrintPdf {
    #[serde(flatten)]
    save_as: SaveAs,
    /// Default: a4, unless the page sets its own.
    paper: Option<Paper>,
    /// Whether to turn the paper sideways.
    landscape: Option<bool>,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Paper {
    A4,
    Letter,
}

impl Builtin<Browser> for PrintPdf {
    const NAME: &str = "print_pdf";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.audience(Audience::Identified).writes_path();
    type Reply = Saved;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Saved> {
        self.save_as.chosen()?;
        let page = Page::open(browser, call, self.on.id()).await?;
        let title: String = page.script(page.main_frame(), "title", Value::Null).await?;
        page.cover_secrets().await?;
        let [width, height] = match self.paper {
            Some(Paper::Letter) => [8.5, 11.0],
            Some(Paper::A4) | None => [8.27, 11.69],
        };
        let params = json!({
            "paperWidth": width,
            "paperHeight": height,
            "preferCSSPageSize": self.paper.is_none(),
            "landscape": self.landscape == Some(true),
            "printBackground": true,
        });
        let session = &page.tab.session;
        let printed = page.answer(session, PRINT_TIMEOUT, session.call("Page.printToPDF", params)).await?;
        page.check_all_listed()?;
        let bytes =
            BASE64_STANDARD.decode(text(&printed["data"])).map_err(|_| ToolError::failed("Chromium gave no PDF."))?;
        self.save_as
            .save(&page.context, &format!("{}.pdf", if title.is_empty() { "page" } else { &title }), bytes)
            .await
    }
}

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
use serde_json::Value;

use super::{OnTab, save_as::SaveAs};
use crate::{
    cdp::page::PrintToPdf,
    page::{Page, secrets::cover_secrets},
    state::browser::Browser,
};

const PRINT_TIMEOUT: Duration = Duration::from_secs(40);
const A4_INCHES: (f64, f64) = (8.27, 11.69);
const LETTER_INCHES: (f64, f64) = (8.5, 11.0);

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
        self.save_as.path()?;
        let page = Page::open(browser, call, self.on.id()).await?;
        let title: String = page.call_script(page.main_frame(), "title", Value::Null).await?;
        cover_secrets(&page).await?;
        let (paper_width, paper_height) = match self.paper {
            Some(Paper::Letter) => LETTER_INCHES,
            Some(Paper::A4) | None => A4_INCHES,
        };
        let command = PrintToPdf {
            paper_width,
            paper_height,
            prefer_css_page_size: self.paper.is_none(),
            landscape: self.landscape == Some(true),
            print_background: true,
        };
        let pdf = page.call_in(&page.tab.session, PRINT_TIMEOUT, command).await?;
        page.check_all_listed()?;
        let bytes = BASE64_STANDARD.decode(pdf.data).map_err(|_| ToolError::failed("Chromium gave no PDF."))?;
        let name = if title.is_empty() { "page" } else { &title };
        self.save_as.save(&page.context, &format!("{name}.pdf"), bytes).await
    }
}

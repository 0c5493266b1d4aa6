//! `select_option`, `set_checked` and `handle_dialog`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Payload,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::given, call::Call},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::action::{Action, ORDINARY, element};
use crate::{
    page::{Page, aim::Aim, report::Report, target::Target},
    state::chromium::cdp::CdpError,
};

/// Chooses in a `select` element, and checks that the page kept the choice. For any other kind of list, use click.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SelectOption {
    #[serde(flatten)]
    target: Target,
    /// The option's label or value.
    value: Option<String>,
    /// In place of value, for a list that takes several.
    #[schemars(length(max = 1000))]
    values: Option<Vec<String>>,
}

impl SelectOption {
    fn wanted(&self) -> ToolResult<Vec<String>> {
        match (&self.value, &self.values) {
            (None, None) => Err(ToolError::invalid("Name the option, with value or values.")),
            (Some(value), None) => Ok(vec![value.clone()]),
            (value, Some(values)) => {
                Ok(values.iter().map(String::as_str).chain(given(value)).map(str::to_owned).collect())
            }
        }
    }
}

impl Action for SelectOption {
    const NAME: &str = "select_option";
    const POLICY: ToolPolicy = ORDINARY.everyday().bound(&[Binding::promise("dom.selectOption(selector, value)")]);
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        self.wanted()?;
        Ok(vec![element(&self.target)?])
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        page.check_choosable(&self.target, &self.wanted()?).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Report> {
        let done = page.choose(&self.target, &self.wanted()?).await?;
        Ok(page.tell(done).await)
    }
}

/// Checks or unchecks a checkbox, a radio button or a switch. It clicks only if that is needed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SetChecked {
    #[serde(flatten)]
    target: Target,
    /// Default: true.
    checked: Option<bool>,
}

impl Action for SetChecked {
    const NAME: &str = "set_checked";
    const POLICY: ToolPolicy = ORDINARY.everyday().bound(&[Binding::promise("dom.setChecked(selector, checked)")]);
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![element(&self.target)?])
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        page.check_checkable(&self.target, self.checked.unwrap_or(true)).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Report> {
        let done = page.set_checked(&self.target, self.checked.unwrap_or(true)).await?;
        Ok(page.tell(done).await)
    }
}

/// Answers the dialog that a page has opened: an alert, a confirm, a prompt or "Leave this page?".
#[derive(Deserialize, JsonSchema)]
pub(super) struct HandleDialog {
    /// True for OK or Leave, false for Cancel.
    accept: bool,
    /// The answer to a prompt.
    text: Option<String>,
}

impl Action for HandleDialog {
    const NAME: &str = "handle_dialog";
    const POLICY: ToolPolicy = ORDINARY.sensitive(&["text"]).everyday();
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![Aim::Dialog])
    }

    fn payload(&self) -> Payload {
        given(&self.text).map_or(Payload::Nothing, Payload::of_text)
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Report> {
        let dialog = page.dialog()?;
        page.check_approved(&dialog.frame)?;
        page.tab.change(|state| {
            state.dialog = None;
            if self.accept && dialog.asks_about_leaving() {
                state.resume_leaving();
            }
        });
        let answer = json!({"accept": self.accept, "promptText": self.text.unwrap_or(dialog.default_text)});
        match page.tab.session.call("Page.handleJavaScriptDialog", answer).await {
            // The tab has closed, as it was asked to.
            Ok(_) | Err(CdpError::Gone) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(page.tell(format!("{} the {}.", if self.accept { "Accepted" } else { "Dismissed" }, dialog.kind)).await)
    }
}

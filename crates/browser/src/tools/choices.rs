//! `select_option`, `set_checked` and `handle_dialog`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Payload,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::given, call::Call},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{Action, ORDINARY_ACTION};
use crate::{
    acting::{
        choices::{check_checkable, check_selectable, select_options, set_checked},
        target::{ActionTarget, open_dialog},
    },
    cdp::{CdpError, page::HandleJavaScriptDialog},
    page::{Page, locator::Locator, report::PageReport},
};

/// Chooses in a `select` element, and checks that the page kept the choice. For any other kind of list, use click.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SelectOption {
    #[serde(flatten)]
    locator: Locator,
    /// The option's label or value.
    value: Option<String>,
    /// In place of value, for a list that takes several.
    #[schemars(length(max = 1000))]
    values: Option<Vec<String>>,
}

impl SelectOption {
    fn wanted_options(&self) -> ToolResult<Vec<String>> {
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
    const POLICY: ToolPolicy =
        ORDINARY_ACTION.everyday().bound(&[Binding::promise("dom.selectOption(selector, value)")]);
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        self.wanted_options()?;
        Ok(vec![ActionTarget::element(&self.locator)?])
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        check_selectable(page, &self.locator, &self.wanted_options()?).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<PageReport> {
        let done = select_options(page, &self.locator, &self.wanted_options()?).await?;
        Ok(PageReport::after_action(page, done).await)
    }
}

/// Checks or unchecks a checkbox, a radio button or a switch. It clicks only if that is needed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SetChecked {
    #[serde(flatten)]
    locator: Locator,
    /// Default: true.
    checked: Option<bool>,
}

impl Action for SetChecked {
    const NAME: &str = "set_checked";
    const POLICY: ToolPolicy =
        ORDINARY_ACTION.everyday().bound(&[Binding::promise("dom.setChecked(selector, checked)")]);
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::element(&self.locator)?])
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        check_checkable(page, &self.locator, self.checked.unwrap_or(true)).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<PageReport> {
        let done = set_checked(page, &self.locator, self.checked.unwrap_or(true)).await?;
        Ok(PageReport::after_action(page, done).await)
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
    const POLICY: ToolPolicy = ORDINARY_ACTION.sensitive(&["text"]).everyday();
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::Dialog])
    }

    fn payload(&self) -> Payload {
        given(&self.text).map_or(Payload::Nothing, Payload::of_text)
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<PageReport> {
        let dialog = open_dialog(page)?;
        page.check_approved(&dialog.frame)?;
        page.tab.update(|state| {
            state.dialog = None;
            if self.accept && dialog.asks_about_leaving() {
                state.on_leaving_accepted();
            }
        });
        let prompt_text = self.text.unwrap_or(dialog.default_text);
        match page
            .tab
            .session
            .call(HandleJavaScriptDialog { accept: self.accept, prompt_text: Some(&prompt_text) })
            .await
        {
            // The tab has closed, as it was asked to.
            Ok(_) | Err(CdpError::Gone) => {}
            Err(error) => return Err(error.into()),
        }
        let verb = if self.accept { "Accepted" } else { "Dismissed" };
        Ok(PageReport::after_action(page, format!("{verb} the {}.", dialog.kind)).await)
    }
}

//! `get_forms` and `fill_form`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Payload,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    OnTab,
    action::{Action, ORDINARY_ACTION},
    listing::{Paging, advise_next_offset},
};
use crate::{
    acting::{
        choices::{check_checkable, check_selectable, select_options, set_checked},
        target::ActionTarget,
        typing::{TextInput, TextKind, check_typable, commit_field, type_text},
    },
    page::{Page, locator::Locator, report::PageReport},
    reading::read,
    state::browser::Browser,
};

/// Lists the page's forms and fields, each field with its ref and what it holds. A password is never given.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetForms {
    #[serde(flatten)]
    locator: Locator,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Forms {
    /// How many fields there are, listed or not.
    total: usize,
    #[serde(default)]
    offset: usize,
    forms: Vec<Form>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Form {
    /// Null for the fields that are in no form.
    method: Option<String>,
    action: Option<String>,
    fields: Vec<FormField>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct FormField {
    #[serde(rename = "ref")]
    reference: String,
    description: String,
    name: Option<String>,
    /// As snapshot writes it.
    state: String,
}

impl Reply for Forms {
    fn text(&self) -> String {
        let lines = self.forms.iter().flat_map(|form| {
            let sending = form.method.as_ref().zip(form.action.as_ref());
            let head = sending.map_or("In no form".to_owned(), |(method, action)| format!("form {method} {action}"));
            let fields = form.fields.iter().map(|FormField { reference, description, name, state }| {
                let name = name.as_ref().map(|name| format!(" name={}", json!(name))).unwrap_or_default();
                format!("  {description} [ref={reference}]{name} {state}").trim_end().to_owned()
            });
            [head].into_iter().chain(fields)
        });
        Self::lines_or(lines, "No field is shown there.")
    }

    fn advice(&self) -> Option<String> {
        advise_next_offset(self.offset + self.forms.iter().map(|form| form.fields.len()).sum::<usize>(), self.total)
    }
}

impl Builtin<Browser> for GetForms {
    const NAME: &str = "get_forms";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Forms;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Forms> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let forms =
            read(&page, &self.locator, "readForms", self.paging.script_request(call, json!({"target": self.locator})))
                .await?;
        Ok(Forms { offset: self.paging.offset(), ..forms })
    }
}

/// Fills several fields in order: text fields, lists and checkboxes. Each is checked, and nothing is submitted.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FillForm {
    /// Each with a ref or a selector, and a value or checked.
    #[schemars(length(min = 1, max = 100))]
    fields: Vec<FieldEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct FieldEntry {
    #[serde(flatten)]
    locator: Locator,
    /// The text to type, or the option to choose.
    value: Option<String>,
    /// For a checkbox or a radio button.
    checked: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ControlKind {
    Text,
    List,
    Box,
}

/// What an entry gives its field.
enum FieldValue<'a> {
    Checked(bool),
    Choice(&'a String),
    Text(&'a str),
}

struct FilledField {
    /// Says what was done.
    done: String,
    /// Whether the value is known to be no password.
    is_harmless: bool,
}

impl FieldEntry {
    async fn value_for_field(&self, page: &Page) -> ToolResult<FieldValue<'_>> {
        let checked = self.checked.or_else(|| self.value.as_ref()?.parse().ok());
        match (self.locator.call_script(page, "fieldKind").await?, &self.value) {
            (ControlKind::Box, _) => checked
                .map(FieldValue::Checked)
                .ok_or_else(|| ToolError::invalid("A checkbox or a radio button takes checked.")),
            (ControlKind::List, Some(value)) => Ok(FieldValue::Choice(value)),
            (ControlKind::Text, Some(value)) => Ok(FieldValue::Text(value)),
            (ControlKind::List | ControlKind::Text, None) => {
                Err(ToolError::invalid("That field takes value, not checked."))
            }
        }
    }

    async fn fill(&self, page: &Page) -> ToolResult<FilledField> {
        let locator = &self.locator;
        let done = match self.value_for_field(page).await? {
            FieldValue::Checked(is_wanted) => set_checked(page, locator, is_wanted).await?,
            FieldValue::Choice(value) => select_options(page, locator, std::slice::from_ref(value)).await?,
            FieldValue::Text(value) => {
                let typed = type_text(page, TextInput::replacing(locator, value, TextKind::Plain)).await?;
                return Ok(FilledField { done: typed.done, is_harmless: typed.is_harmless });
            }
        };
        Ok(FilledField { done, is_harmless: true })
    }

    /// Returns `None` for a field that is gone, as one is when a form moves on to its next step.
    async fn state(&self, page: &Page) -> Option<String> {
        let frame = self.locator.frame(page).ok()?;
        page.unless_leaving(page.call_script(&frame, "fieldState", json!(self.locator))).await.ok()
    }
}

impl Action for FillForm {
    const NAME: &str = "fill_form";
    const POLICY: ToolPolicy = ORDINARY_ACTION.sensitive(&["fields"]).everyday();
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        if self.fields.iter().any(|entry| entry.value.is_none() && entry.checked.is_none()) {
            return Err(ToolError::invalid("Give each field a value, or checked."));
        }
        self.fields.iter().map(|entry| ActionTarget::element(&entry.locator)).collect()
    }

    fn payload(&self) -> Payload {
        Payload::Text
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        // Filling one field may show or enable the next, so only the first can be judged.
        let Some(first) = self.fields.first() else { return Ok(()) };
        let checked = match first.value_for_field(page).await? {
            FieldValue::Checked(is_wanted) => check_checkable(page, &first.locator, is_wanted).await,
            FieldValue::Choice(value) => check_selectable(page, &first.locator, std::slice::from_ref(value)).await,
            FieldValue::Text(value) => {
                check_typable(page, TextInput::replacing(&first.locator, value, TextKind::Plain)).await
            }
        };
        checked.map_err(|error| ToolError { message: format!("Field 1: {}", error.message), ..error })
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<PageReport> {
        let mut done = Vec::new();
        let mut states = Vec::new();
        let mut are_harmless = true;
        for (entry, number) in self.fields.iter().zip(1..) {
            let stopped = |error: ToolError| ToolError {
                message: format!(
                    "Field {number}: {} The fields before it were filled, and none after it.",
                    error.message
                ),
                ..error
            };
            let FilledField { done: line, is_harmless } = entry.fill(page).await.map_err(stopped)?;
            done.push(line);
            states.push(entry.state(page).await);
            are_harmless &= is_harmless;
            if is_harmless && let Some(value) = &entry.value {
                call.prove_value_harmless(value);
            }
        }
        if are_harmless {
            call.prove_harmless();
        }
        if let Some(last) = self.fields.last() {
            commit_field(page, &last.locator).await?;
        }
        let report = PageReport::after_action(page, done.join("\n")).await;
        // Filling one field may change an earlier one, as choosing a country often empties the town.
        states.pop();
        for ((entry, state_when_filled), number) in self.fields.iter().zip(states).zip(1..) {
            if let Some(now) = entry.state(page).await
                && state_when_filled.is_some_and(|before| before != now)
            {
                let message = format!("All were filled, but the page then changed field {number}. Look at it again.");
                return Err(ToolError::failed(message).with_detail(report.text()));
            }
        }
        Ok(report)
    }
}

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
    action::{Action, ORDINARY, element},
    listing::{Paging, more},
};
use crate::{
    page::{
        Page,
        aim::Aim,
        fields::{Text, TextInput},
        report::Report,
        target::Target,
    },
    state::browser::Browser,
};

/// Lists the page's forms and fields, each field with its ref and what it holds. A password is never given.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetForms {
    #[serde(flatten)]
    target: Target,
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
    fields: Vec<Listed>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Listed {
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
            let fields = form.fields.iter().map(|Listed { reference, description, name, state }| {
                let name = name.as_ref().map(|name| format!(" name={}", json!(name))).unwrap_or_default();
                format!("  {description} [ref={reference}]{name} {state}").trim_end().to_owned()
            });
            [head].into_iter().chain(fields)
        });
        Self::lines_or(lines, "No field is shown there.")
    }

    fn advice(&self) -> Option<String> {
        more(self.offset + self.forms.iter().map(|form| form.fields.len()).sum::<usize>(), self.total)
    }
}

impl Builtin<Browser> for GetForms {
    const NAME: &str = "get_forms";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Forms;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Forms> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let forms = page.read(&self.target, "readForms", self.paging.ask(call, json!({"target": self.target}))).await?;
        Ok(Forms { offset: self.paging.offset(), ..forms })
    }
}

/// Fills several fields in order: text fields, lists and checkboxes. Each is checked, and nothing is submitted.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FillForm {
    /// Each with a ref or a selector, and a value or checked.
    #[schemars(length(min = 1, max = 100))]
    fields: Vec<Entry>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Entry {
    #[serde(flatten)]
    target: Target,
    /// The text to type, or the option to choose.
    value: Option<String>,
    /// For a checkbox or a radio button.
    checked: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    List,
    Box,
}

/// What an entry gives its field.
enum Input<'a> {
    Checked(bool),
    Choice(&'a String),
    Text(&'a str),
}

impl Entry {
    async fn input(&self, page: &Page) -> ToolResult<Input<'_>> {
        let target = &self.target;
        let checked = self.checked.or_else(|| self.value.as_ref()?.parse().ok());
        match (page.script_on(&page.frame_of(target)?, target, "fieldKind", &json!(target)).await?, &self.value) {
            (Kind::Box, _) => checked
                .map(Input::Checked)
                .ok_or_else(|| ToolError::invalid("A checkbox or a radio button takes checked.")),
            (Kind::List, Some(value)) => Ok(Input::Choice(value)),
            (Kind::Text, Some(value)) => Ok(Input::Text(value)),
            (Kind::List | Kind::Text, None) => Err(ToolError::invalid("That field takes value, not checked.")),
        }
    }

    /// Says what was done, and whether the value is known to be no password.
    async fn fill(&self, page: &Page) -> ToolResult<(String, bool)> {
        let target = &self.target;
        match self.input(page).await? {
            Input::Checked(is_wanted) => Ok((page.set_checked(target, is_wanted).await?, true)),
            Input::Choice(value) => Ok((page.choose(target, std::slice::from_ref(value)).await?, true)),
            Input::Text(value) => {
                let input = TextInput::replacing(target, value, Text::Plain);
                let typed = page.type_into(&page.frame_of(target)?, input).await?;
                Ok((typed.done, typed.is_harmless))
            }
        }
    }

    /// `None` for a field that is gone, as one is when a form moves on to its next step.
    async fn state(&self, page: &Page) -> Option<String> {
        let frame = page.frame_of(&self.target).ok()?;
        page.unless_leaving(page.script(&frame, "fieldState", json!(self.target))).await.ok()
    }
}

impl Action for FillForm {
    const NAME: &str = "fill_form";
    const POLICY: ToolPolicy = ORDINARY.sensitive(&["fields"]).everyday();
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        if self.fields.iter().any(|entry| entry.value.is_none() && entry.checked.is_none()) {
            return Err(ToolError::invalid("Give each field a value, or checked."));
        }
        self.fields.iter().map(|entry| element(&entry.target)).collect()
    }

    fn payload(&self) -> Payload {
        Payload::Text
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        // Filling one field may show or enable the next, so only the first can be judged.
        let Some(first) = self.fields.first() else { return Ok(()) };
        let checked = match first.input(page).await? {
            Input::Checked(is_wanted) => page.check_checkable(&first.target, is_wanted).await,
            Input::Choice(value) => page.check_choosable(&first.target, std::slice::from_ref(value)).await,
            Input::Text(value) => page.check_typable(TextInput::replacing(&first.target, value, Text::Plain)).await,
        };
        checked.map_err(|error| ToolError { message: format!("Field 1: {}", error.message), ..error })
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Report> {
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
            let (said, is_harmless) = entry.fill(page).await.map_err(stopped)?;
            done.push(said);
            states.push(entry.state(page).await);
            are_harmless &= is_harmless;
            if let Some(value) = entry.value.as_ref().filter(|_| is_harmless) {
                call.prove_value_harmless(value);
            }
        }
        if are_harmless {
            call.prove_harmless();
        }
        if let Some(last) = self.fields.last() {
            page.commit_field(&last.target).await?;
        }
        let report = page.tell(done.join("\n")).await;
        // Choosing a country often empties the town.
        for ((entry, filled), number) in self.fields.iter().zip(states).zip(1..).take(self.fields.len() - 1) {
            if filled.zip(entry.state(page).await).is_some_and(|(filled, now)| filled != now) {
                let message = format!("All were filled, but the page then changed field {number}. Look at it again.");
                return Err(ToolError::failed(message).with_detail(report.text()));
            }
        }
        Ok(report)
    }
}

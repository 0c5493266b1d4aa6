//! `type_text`, `fill_secret` and `press_key`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::{flow::Payload, network::Blocked},
    spec::{Audience, ToolPolicy, binding::Binding},
    tool::{call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    action::{Action, ORDINARY_ACTION},
    totp::current_code,
};
use crate::{
    acting::{
        keyboard::{check_uncovered, find_focus, press, press_enter_to_submit},
        keys::Chord,
        target::ActionTarget,
        typing::{Placement, TextInput, TextKind, check_typable, type_text},
    },
    page::{Page, locator::Locator, report::PageReport},
    state::context::taint,
};

/// Types text into a field or an editor, in place of what it holds, and checks that the text arrived. With no ref or
/// selector, it types where the focus is, at the caret.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TypeText {
    #[serde(flatten)]
    locator: Locator,
    /// The text. A date is written 2026-12-31, and a time 23:59.
    text: String,
    /// Whether to add it at the end of what the field holds.
    append: Option<bool>,
    /// Whether to press Enter afterwards.
    submit: Option<bool>,
}

impl TypeText {
    fn input(&self) -> TextInput<'_> {
        let placement = match self.append {
            Some(true) => Placement::Append,
            _ if self.locator.is_given() => Placement::Replace,
            _ => Placement::Caret,
        };
        TextInput { locator: &self.locator, text: &self.text, kind: TextKind::Plain, placement }
    }
}

impl Action for TypeText {
    const NAME: &str = "type_text";
    const POLICY: ToolPolicy =
        ORDINARY_ACTION.sensitive(&["text"]).everyday().bound(&[Binding::promise("dom.typeText(selector, text)")]);
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::element_or_focus(&self.locator)])
    }

    fn payload(&self) -> Payload {
        Payload::Text
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        check_typable(page, self.input()).await
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<PageReport> {
        type_and_submit(page, call, self.input(), self.submit).await
    }
}

async fn type_and_submit(
    page: &Page,
    call: &Call,
    input: TextInput<'_>,
    submit: Option<bool>,
) -> ToolResult<PageReport> {
    let mut typed = type_text(page, input).await?;
    if typed.is_harmless {
        call.prove_harmless();
    }
    match submit {
        Some(true) if typed.has_focus => {
            typed.done += &format!(" {}", press_enter_to_submit(page, &typed.frame).await?);
        }
        Some(true) => {
            let message = "The text was typed, but Enter was not pressed: the field no longer has the focus.";
            return Err(ToolError::failed(message).with_detail(PageReport::after_action(page, typed.done).await.text()));
        }
        Some(false) | None => {}
    }
    Ok(PageReport::after_action(page, typed.done).await)
}

/// Types a secret from the vault into a password or one-time-code field, on a host that it is bound to. For an
/// authenticator's key, it types the present code. You never see the value.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FillSecret {
    /// From secret_list.
    name: String,
    #[serde(flatten)]
    locator: Locator,
    /// Whether to press Enter afterwards.
    submit: Option<bool>,
}

impl FillSecret {
    fn value(&self, page: &Page, call: &Call) -> ToolResult<(String, TextKind)> {
        let frame = self.locator.frame(page)?;
        let site = page.site(&frame).to_string().parse().map_err(|_| Blocked::NoHost)?;
        let secret = call.secrets.get(&self.name.parse()?)?;
        secret.check_bound_to(&site)?;
        taint::check_untainted(&page.context, &page.tab, &frame)?;
        if secret.is_authenticator_key() {
            return Ok((current_code(secret)?, TextKind::Code));
        }
        Ok((secret.expose().to_owned(), TextKind::Secret))
    }
}

impl Action for FillSecret {
    const NAME: &str = "fill_secret";
    const POLICY: ToolPolicy =
        ToolPolicy::ACTS.audience(Audience::NotThePublic).bound(&[Binding::promise("dom.fillSecret(selector, name)")]);
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::element(&self.locator)?])
    }

    fn check(&self, page: &Page, call: &Call) -> ToolResult<()> {
        self.value(page, call)?;
        Ok(())
    }

    async fn check_ready(&self, page: &Page, call: &Call) -> ToolResult<()> {
        let (_, kind) = self.value(page, call)?;
        check_typable(page, TextInput::replacing(&self.locator, "", kind)).await
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<PageReport> {
        page.check_approved(&self.locator.frame(page)?)?;
        let (value, kind) = self.value(page, call)?;
        type_and_submit(page, call, TextInput::replacing(&self.locator, &value, kind), self.submit).await
    }
}

/// Presses a key on the element that has the focus, or on the one that ref or selector names.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PressKey {
    /// A character or a name such as Enter, Tab, Escape or ArrowDown, after any modifiers: Control+a.
    key: String,
    #[serde(flatten)]
    locator: Locator,
}

impl PressKey {
    /// Escape, Tab and the like still work under a cover, and may be what removes it.
    async fn check_uncovered(&self, page: &Page) -> ToolResult<()> {
        if !Chord::parse(&self.key)?.edits() {
            return Ok(());
        }
        let frame = if self.locator.is_given() { self.locator.frame(page)? } else { find_focus(page).await?.frame };
        Ok(check_uncovered(page, &frame, &self.locator).await?)
    }
}

impl Action for PressKey {
    const NAME: &str = "press_key";
    const POLICY: ToolPolicy =
        ORDINARY_ACTION.sensitive(&["key"]).everyday().bound(&[Binding::promise("dom.pressKey(key)")]);
    type Reply = PageReport;

    fn targets(&self, call: &Call) -> ToolResult<Vec<ActionTarget>> {
        if !Chord::parse(&self.key)?.is_a_character() {
            call.prove_harmless();
        }
        Ok(vec![ActionTarget::element_or_focus(&self.locator)])
    }

    fn check(&self, page: &Page, _: &Call) -> ToolResult<()> {
        if Chord::parse(&self.key)?.copies() {
            taint::refuse_near_secret(&page.context, &page.tab, "Copying")
        } else {
            Ok(())
        }
    }

    fn payload(&self) -> Payload {
        let enters_text = Chord::parse(&self.key).is_ok_and(|chord| chord.is_a_character());
        if enters_text { Payload::of_text(&self.key) } else { Payload::Nothing }
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        if self.locator.is_given() {
            self.locator.call_script::<()>(page, "checkFocusable").await?;
        }
        self.check_uncovered(page).await
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<PageReport> {
        self.check_uncovered(page).await?;
        if self.locator.is_given() {
            let frame = &self.locator.frame(page)?;
            page.check_approved(frame)?;
            self.locator.call_script_in::<()>(page, frame, "focusTarget", &json!(self.locator)).await?;
        }
        let focus = find_focus(page).await?;
        page.check_approved(&focus.frame)?;
        if focus.element.is_harmless {
            call.prove_harmless();
        }
        press(page, &Chord::parse(&self.key)?).await?;
        Ok(PageReport::after_action(page, format!("Pressed the key on {}.", focus.element.description)).await)
    }
}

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

use super::action::{Action, ORDINARY, element};
use crate::{
    acting::keys::Chord,
    page::{
        Page,
        aim::Aim,
        fields::{Placement, Text, TextInput},
        report::Report,
        target::Target,
    },
    tools::totp::current_code,
};

/// Types text into a field or an editor, in place of what it holds, and checks that the text arrived. With no ref or
/// selector, it types where the focus is, at the caret.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TypeText {
    #[serde(flatten)]
    target: Target,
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
            _ if self.target.is_given() => Placement::Replace,
            _ => Placement::Caret,
        };
        TextInput { target: &self.target, text: &self.text, kind: Text::Plain, placement }
    }
}

impl Action for TypeText {
    const NAME: &str = "type_text";
    const POLICY: ToolPolicy =
        ORDINARY.sensitive(&["text"]).everyday().bound(&[Binding::promise("dom.typeText(selector, text)")]);
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![element(&self.target).unwrap_or(Aim::Focus)])
    }

    fn payload(&self) -> Payload {
        Payload::Text
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        page.check_typable(self.input()).await
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Report> {
        enter(page, call, self.input(), self.submit).await
    }
}

async fn enter(page: &Page, call: &Call, input: TextInput<'_>, submit: Option<bool>) -> ToolResult<Report> {
    let (frame, mut typed) = if input.target.is_given() {
        let frame = page.frame_of(input.target)?;
        let typed = page.type_into(&frame, input).await?;
        (frame, typed)
    } else {
        page.type_at_focus(input).await?
    };
    if typed.is_harmless {
        call.prove_harmless();
    }
    match submit {
        Some(true) if typed.has_focus => {
            page.check_approved(&frame)?;
            page.press(&Chord::parse("Enter")?).await?;
            typed.done += " Pressed Enter.";
        }
        Some(true) => {
            let message = "The text was typed, but Enter was not pressed: the field no longer has the focus.";
            return Err(ToolError::failed(message).with_detail(page.tell(typed.done).await.text()));
        }
        Some(false) | None => {}
    }
    Ok(page.tell(typed.done).await)
}

/// Types a secret from the vault into a password or one-time-code field, on a host that it is bound to. For an
/// authenticator's key, it types the present code. You never see the value.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FillSecret {
    /// From secret_list.
    name: String,
    #[serde(flatten)]
    target: Target,
    /// Whether to press Enter afterwards.
    submit: Option<bool>,
}

impl FillSecret {
    fn value(&self, page: &Page, call: &Call) -> ToolResult<(String, Text)> {
        let frame = page.frame_of(&self.target)?;
        let site = page.site(&frame).to_string().parse().map_err(|_| Blocked::NoHost)?;
        let secret = call.secrets.get(&self.name.parse()?)?;
        secret.check_bound_to(&site)?;
        page.context.check_untainted(&page.tab, &frame)?;
        if secret.is_authenticator_key() {
            return Ok((current_code(secret)?, Text::Code));
        }
        Ok((secret.expose().to_owned(), Text::Secret))
    }
}

impl Action for FillSecret {
    const NAME: &str = "fill_secret";
    const POLICY: ToolPolicy =
        ToolPolicy::ACTS.audience(Audience::NotThePublic).bound(&[Binding::promise("dom.fillSecret(selector, name)")]);
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![element(&self.target)?])
    }

    fn check(&self, page: &Page, call: &Call) -> ToolResult<()> {
        self.value(page, call).map(drop)
    }

    async fn check_ready(&self, page: &Page, call: &Call) -> ToolResult<()> {
        let (_, kind) = self.value(page, call)?;
        page.check_typable(TextInput::replacing(&self.target, "", kind)).await
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Report> {
        page.check_approved(&page.frame_of(&self.target)?)?;
        let (value, kind) = self.value(page, call)?;
        enter(page, call, TextInput::replacing(&self.target, &value, kind), self.submit).await
    }
}

/// Presses a key on the element that has the focus, or on the one that ref or selector names.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PressKey {
    /// A character or a name such as Enter, Tab, Escape or ArrowDown, after any modifiers: Control+a.
    key: String,
    #[serde(flatten)]
    target: Target,
}

impl PressKey {
    /// Escape, Tab and the like still work under a cover, and may be what removes it.
    async fn check_uncovered(&self, page: &Page) -> ToolResult<()> {
        if !Chord::parse(&self.key)?.edits() {
            return Ok(());
        }
        let frame = if self.target.is_given() { page.frame_of(&self.target)? } else { page.key_target().await?.0 };
        Ok(page.check_uncovered(&frame, &self.target).await?)
    }
}

impl Action for PressKey {
    const NAME: &str = "press_key";
    const POLICY: ToolPolicy = ORDINARY.sensitive(&["key"]).everyday().bound(&[Binding::promise("dom.pressKey(key)")]);
    type Reply = Report;

    fn aims(&self, call: &Call) -> ToolResult<Vec<Aim>> {
        if !Chord::parse(&self.key)?.is_a_character() {
            call.prove_harmless();
        }
        Ok(vec![element(&self.target).unwrap_or(Aim::Focus)])
    }

    fn check(&self, page: &Page, _: &Call) -> ToolResult<()> {
        if Chord::parse(&self.key)?.copies() { page.refuse_near_secret("Copying") } else { Ok(()) }
    }

    fn payload(&self) -> Payload {
        let enters_text = Chord::parse(&self.key).is_ok_and(|chord| chord.is_a_character());
        if enters_text { Payload::of_text(&self.key) } else { Payload::Nothing }
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        if self.target.is_given() {
            page.check_focusable(&self.target).await?;
        }
        self.check_uncovered(page).await
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Report> {
        self.check_uncovered(page).await?;
        if self.target.is_given() {
            let frame = &page.frame_of(&self.target)?;
            page.check_approved(frame)?;
            page.script_on::<()>(frame, &self.target, "focusTarget", &json!(self.target)).await?;
        }
        let (frame, focused) = page.key_target().await?;
        page.check_approved(&frame)?;
        if focused.is_harmless {
            call.prove_harmless();
        }
        page.press(&Chord::parse(&self.key)?).await?;
        Ok(page.tell(format!("Pressed the key on {}.", focused.description)).await)
    }
}

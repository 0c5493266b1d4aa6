//! What a caller receives of an outcome. For a model: media policy, then spill, then fence.

use guichet_core::{
    ability::Ability,
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    policy::grant::{Access, Reader},
    settings::{Settings, grant::MediaPolicy},
    spec::{ToolSpec, Trust, Visibility, foreign::Operation},
    text::cut,
    tool::output::{Body, Media, Output, Part},
};
use guichet_store::StoreResult;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Gate,
    tools::read_tool_result::{Stored, keep},
};

const PREVIEW_CHARS: usize = 4000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Presented {
    pub status: Status,
    pub text: String,
    /// Only where nothing is fenced, since clients hand it to the model as it is.
    pub value: Option<Value>,
    pub media: Vec<Media>,
    /// An upstream's result in its own order. Where there are any, they say it all.
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Done,
    Failed,
    /// It has not run, because the operator has not answered.
    Pending,
    /// The tool does not exist, or is not granted.
    Unknown,
    /// It failed for want of something that the client has not declared.
    Needs(Ability),
}

impl Presented {
    pub(crate) fn failure(text: impl Into<String>) -> Self {
        Self { status: Status::Failed, text: text.into(), value: None, media: Vec::new(), parts: Vec::new() }
    }
}

pub(crate) fn is_fenced(settings: &Settings, tool: &ToolSpec, access: Access) -> bool {
    access.reader == Reader::Model && settings.server(&tool.server).fence
}

impl Gate {
    pub(crate) async fn present(
        &self,
        conversation: &Conversation,
        granted: Option<(&ToolSpec, Access)>,
        outcome: ToolResult<Output>,
    ) -> Presented {
        let Some((tool, access)) = granted else {
            let text = outcome.err().map(|error| error.message).unwrap_or_default();
            return Presented { status: Status::Unknown, ..Presented::failure(text) };
        };
        let outside = Outside { gate: self, conversation, tool, access };
        match outcome {
            Ok(output) => outside.output(output).await,
            Err(error) => {
                let mut presented = Presented::failure(error.message);
                if let Some(detail) = error.detail {
                    presented.text += &format!("\n{}", outside.text(detail, Trust::Untrusted).await);
                }
                presented.status = match error.refusal {
                    Some(Refusal::NotGranted) => Status::Unknown,
                    Some(Refusal::Pending) => Status::Pending,
                    Some(Refusal::Incapable(ability)) => Status::Needs(ability),
                    _ => Status::Failed,
                };
                presented
            }
        }
    }

    /// An upstream's result that has no typed value, as `{text, content}`.
    pub(crate) async fn for_a_script(
        &self,
        conversation: &Conversation,
        policy: MediaPolicy,
        output: Output,
    ) -> Output {
        let mut content = Vec::new();
        for part in output.parts {
            content.push(match self.admit(conversation, policy, part.body).await {
                Body::Text(text) => json!({"type": "text", "text": text}),
                Body::Media(item) => json!({"type": item.kind(), "mimeType": item.mime_type, "data": item.base64}),
            });
        }
        Output { value: json!({"text": output.text, "content": content}), ..Output::default() }
    }

    /// Media that is held back becomes a note, in our own words.
    async fn admit(&self, conversation: &Conversation, policy: MediaPolicy, body: Body) -> Body {
        let Body::Media(item) = body else { return body };
        let kind = if item.mime_type.starts_with("image/") { "An image" } else { "A media file" };
        Body::Text(match policy {
            MediaPolicy::Inline => return Body::Media(item),
            MediaPolicy::Off => format!("{kind} was left out: this agent does not receive media."),
            MediaPolicy::Reference => match self.keep(conversation, &Stored::Media(item)).await {
                Ok(id) => format!("{kind} was stored for the operator as {id}. This agent does not receive media."),
                Err(error) => format!("{kind} was left out, and could not be stored. {}", ToolError::from(error)),
            },
        })
    }

    async fn keep(&self, conversation: &Conversation, stored: &Stored) -> StoreResult<String> {
        let kept = keep(&self.store, conversation, stored).await;
        kept.inspect_err(|error| tracing::error!("A result could not be stored: {error}"))
    }
}

/// What one tool gave, on its way to one reader.
struct Outside<'a> {
    gate: &'a Gate,
    conversation: &'a Conversation,
    tool: &'a ToolSpec,
    access: Access,
}

impl Outside<'_> {
    async fn output(&self, output: Output) -> Presented {
        let Output { value, text, advice, mut media, is_untrusted, has_failed, parts } = output;
        let project = self.conversation.project();
        let is_fenced = is_fenced(&project.settings, self.tool, self.access);
        let is_for_a_program = self.access.reader == Reader::Program;
        let mut presented =
            Presented { status: if has_failed { Status::Failed } else { Status::Done }, ..Presented::failure("") };
        let is_completion = self
            .tool
            .foreign
            .as_ref()
            .is_some_and(|it| matches!(it.operation, Operation::CompletePrompt | Operation::CompleteTemplate));
        presented.value = Some(value).filter(|value| (!is_fenced || is_completion) && !value.is_null());

        // One fence is cheaper to read than many, but a prompt's messages and a resource's contents must stay apart.
        let is_short = text.len() + 100 * parts.len() <= project.settings.limits.result_chars.get() as usize;
        if !parts.is_empty()
            && (is_for_a_program || is_short && (!is_fenced || self.tool.policy.visibility == Visibility::Unlisted))
        {
            for part in parts {
                presented.parts.push(self.part(part, is_fenced).await);
            }
            presented.parts.extend(advice.map(|note| Part {
                body: Body::Text(note),
                is_the_assistants: false,
                frame: Value::Null,
            }));
            return presented;
        }
        media.extend(
            parts.into_iter().filter_map(|part| if let Body::Media(item) = part.body { Some(item) } else { None }),
        );
        let mut lines =
            vec![self.text(text, if is_untrusted { Trust::Untrusted } else { self.tool.policy.trust }).await];
        for item in media {
            match self.gate.admit(self.conversation, self.access.media, Body::Media(item)).await {
                Body::Media(item) => presented.media.push(item),
                Body::Text(note) if lines.last() == Some(&note) => {}
                Body::Text(note) => lines.push(note),
            }
        }
        lines.extend(advice);
        Presented { text: lines.join("\n"), ..presented }
    }

    async fn part(&self, Part { body, is_the_assistants, frame }: Part, is_fenced: bool) -> Part {
        let was_media = matches!(body, Body::Media(_));
        let body = match body {
            Body::Text(text) => Body::Text(self.text(text, Trust::Untrusted).await),
            media => self.gate.admit(self.conversation, self.access.media, media).await,
        };
        let is_the_same = !is_fenced && was_media == matches!(body, Body::Media(_));
        Part { body, is_the_assistants, frame: if is_the_same { frame } else { Value::Null } }
    }

    async fn text(&self, text: String, trust: Trust) -> String {
        let project = self.conversation.project();
        let fenced = |text: &str| {
            if trust == Trust::Untrusted && is_fenced(&project.settings, self.tool, self.access) {
                self.gate.fence.wrap(&format!("{}/{}", self.tool.server, self.tool.name), text)
            } else {
                text.to_owned()
            }
        };
        let limit = project.settings.limits.result_chars.get() as usize;
        if self.access.reader == Reader::Program || self.tool.policy.is_paged || cut(&text, limit).len() == text.len() {
            return fenced(&text);
        }
        let beginning = cut(&text, limit).to_owned();
        let total = text.chars().count();
        let (shown, rest) = match self.gate.keep(self.conversation, &Stored::Text(text)).await {
            Ok(id) => (
                PREVIEW_CHARS.min(limit),
                format!(
                    "The whole is stored as {id}. Call read_tool_result with that id and an offset to read on, or with \
                     search to find text in it."
                ),
            ),
            Err(error) => (limit, format!("The rest could not be stored, so ask for less. {}", ToolError::from(error))),
        };
        let preview = fenced(cut(&beginning, shown));
        format!("{preview}\nThis is the first {shown} of {total} characters. {rest}")
    }
}

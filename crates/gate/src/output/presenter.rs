//! Presents a result to its reader. A model's result meets the media policy, then the spill, then the fence.

use std::sync::Arc;

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    policy::grant::{Access, Reader},
    settings::{Settings, grant::MediaPolicy},
    spec::{ToolSpec, Trust, Visibility, upstream::UpstreamOperation},
    tool::{
        Tool,
        output::{Body, Media, Output, OutputPart},
    },
};
use guichet_store::{Store, StoreResult};
use serde_json::{Value, json};

use super::{
    fence::{Fence, is_fenced},
    response::{CallResponse, CallStatus},
    stored::{StoredResult, store_result},
};

/// This much is shown of a result that is spilled.
const MAX_PREVIEW_CHARS: usize = 4000;
/// Each part of an upstream's result is taken to add this much to its length.
const PART_OVERHEAD_CHARS: usize = 100;
const PART_OVERHEAD_LINES: usize = 3;

pub(crate) struct Presenter {
    store: Arc<Store>,
    pub(crate) fence: Fence,
}

/// A tool, and the terms on which the caller has it.
pub(crate) struct GrantedTool {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) access: Access,
}

impl Presenter {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { fence: Fence::new(store.key.derive("guichet fence")), store }
    }

    pub(crate) async fn present(
        &self,
        conversation: &Conversation,
        granted: Option<&GrantedTool>,
        result: ToolResult<Output>,
    ) -> CallResponse {
        let Some(GrantedTool { tool, access }) = granted else {
            let text = result.err().map(|error| error.message).unwrap_or_default();
            return CallResponse::new(CallStatus::Unknown, text);
        };
        let presentation = Presentation { presenter: self, conversation, spec: tool.spec(), access: *access };
        match result {
            Ok(output) => presentation.present_output(output).await,
            Err(error) => presentation.present_error(error).await,
        }
    }

    /// Gives an upstream's result that has no typed value the value `{text, content}`.
    pub(crate) async fn present_to_script(
        &self,
        conversation: &Conversation,
        policy: MediaPolicy,
        output: Output,
    ) -> Output {
        let mut content = Vec::new();
        for part in output.parts {
            let body = match part.body {
                Body::Media(media) => self.apply_media_policy(conversation, policy, media).await,
                text => text,
            };
            content.push(match body {
                Body::Text(text) => json!({"type": "text", "text": text}),
                Body::Media(media) => json!({"type": media.kind(), "mimeType": media.mime_type, "data": media.base64}),
            });
        }
        Output { value: json!({"text": output.text, "content": content}), ..Output::default() }
    }

    /// Media that is held back becomes a note, in our own words.
    async fn apply_media_policy(&self, conversation: &Conversation, policy: MediaPolicy, media: Media) -> Body {
        let kind = if media.mime_type.starts_with("image/") { "An image" } else { "A media file" };
        let note = match policy {
            MediaPolicy::Inline => return Body::Media(media),
            MediaPolicy::Off => format!(
                "{kind} was left out: this agent does not receive media. The operator can turn that on in its grant."
            ),
            MediaPolicy::Reference => match self.store(conversation, &StoredResult::Media(media)).await {
                Ok(id) => format!("{kind} was stored for the operator as {id}. This agent does not receive media."),
                Err(error) => format!("{kind} was left out, and could not be stored. {}", ToolError::from(error)),
            },
        };
        Body::Text(note)
    }

    async fn store(&self, conversation: &Conversation, result: &StoredResult) -> StoreResult<String> {
        let id = store_result(&self.store, conversation, result).await;
        if let Err(error) = &id {
            tracing::error!("A result could not be stored: {error}");
        }
        id
    }
}

/// The result of one tool, on its way to one reader.
struct Presentation<'a> {
    presenter: &'a Presenter,
    conversation: &'a Conversation,
    spec: &'a ToolSpec,
    access: Access,
}

impl Presentation<'_> {
    async fn present_error(&self, error: ToolError) -> CallResponse {
        let mut text = error.message;
        if let Some(detail) = error.detail {
            text.push('\n');
            text += &self.spill_and_fence(detail, Trust::Untrusted).await;
        }
        CallResponse::new(CallStatus::of_error(error.refusal), text)
    }

    async fn present_output(&self, output: Output) -> CallResponse {
        let project = self.conversation.project();
        let is_fenced = is_fenced(&project.settings, self.spec, self.access);
        let keeps_parts = self.keeps_parts(&project.settings, &output, is_fenced);
        let Output { value, text, advice, mut media, is_untrusted, has_failed, parts } = output;
        let mut presented =
            CallResponse::new(if has_failed { CallStatus::Failed } else { CallStatus::Done }, String::new());
        if !value.is_null() && (!is_fenced || is_completion(self.spec)) {
            presented.value = Some(value);
        }

        if keeps_parts {
            for part in parts {
                presented.parts.push(self.present_part(part, is_fenced).await);
            }
            if let Some(advice) = advice {
                presented.parts.push(OutputPart {
                    body: Body::Text(advice),
                    is_the_assistants: false,
                    frame: Value::Null,
                });
            }
            return presented;
        }

        for part in parts {
            if let Body::Media(item) = part.body {
                media.push(item);
            }
        }
        let trust = if is_untrusted { Trust::Untrusted } else { self.spec.policy.trust };
        let mut lines = vec![self.spill_and_fence(text, trust).await];
        for item in media {
            match self.presenter.apply_media_policy(self.conversation, self.access.media, item).await {
                Body::Media(item) => presented.media.push(item),
                Body::Text(note) if lines.last() == Some(&note) => {}
                Body::Text(note) => lines.push(note),
            }
        }
        lines.extend(advice);
        presented.text = lines.join("\n");
        presented
    }

    /// One fence is cheaper to read than many, but a prompt's messages and a resource's contents must stay apart.
    fn keeps_parts(&self, settings: &Settings, output: &Output, is_fenced: bool) -> bool {
        if output.parts.is_empty() {
            return false;
        }
        let limit = settings.limits.result_limit();
        let is_short = output.text.len() + PART_OVERHEAD_CHARS * output.parts.len() <= limit.chars
            && output.text.lines().count() + PART_OVERHEAD_LINES * output.parts.len() <= limit.lines;
        let is_prompt_or_resource = self.spec.policy.visibility == Visibility::Unlisted;
        self.access.reader == Reader::Program || is_short && (!is_fenced || is_prompt_or_resource)
    }

    async fn present_part(
        &self,
        OutputPart { body, is_the_assistants, frame }: OutputPart,
        is_fenced: bool,
    ) -> OutputPart {
        let was_media = matches!(body, Body::Media(_));
        let body = match body {
            Body::Text(text) => Body::Text(self.spill_and_fence(text, Trust::Untrusted).await),
            Body::Media(media) => self.presenter.apply_media_policy(self.conversation, self.access.media, media).await,
        };
        // The frame is the upstream's own, so it would carry text past a fence, or describe media that is gone.
        let keeps_frame = !is_fenced && was_media == matches!(body, Body::Media(_));
        OutputPart { body, is_the_assistants, frame: if keeps_frame { frame } else { Value::Null } }
    }

    /// A text that is too long for a model is stored, and only its beginning is shown.
    async fn spill_and_fence(&self, text: String, trust: Trust) -> String {
        let project = self.conversation.project();
        let limit = project.settings.limits.result_limit();
        let is_exempt = self.access.reader == Reader::Program || self.spec.policy.is_paged;
        if is_exempt || limit.admits(&text) {
            return self.fence(&project.settings, &text, trust);
        }
        let beginning = limit.cut(&text).to_owned();
        let total_chars = text.chars().count();
        let stored = self.presenter.store(self.conversation, &StoredResult::Text(text)).await;
        let shown = if stored.is_ok() { limit.with_at_most(MAX_PREVIEW_CHARS).cut(&beginning) } else { &beginning };
        let shown_chars = shown.chars().count();
        let advice = match stored {
            Ok(id) => format!(
                "The whole is stored as {id}. Call read_tool_result with that id and an offset to read on, or with \
                 search to find text in it."
            ),
            Err(error) => format!("The rest could not be stored, so ask for less. {}", ToolError::from(error)),
        };
        let preview = self.fence(&project.settings, shown, trust);
        format!("{preview}\nThis is the first {shown_chars} of {total_chars} characters. {advice}")
    }

    fn fence(&self, settings: &Settings, text: &str, trust: Trust) -> String {
        if trust == Trust::Untrusted && is_fenced(settings, self.spec, self.access) {
            self.presenter.fence.wrap(&format!("{}/{}", self.spec.server, self.spec.name), text)
        } else {
            text.to_owned()
        }
    }
}

/// A completion's values are for a person who is typing, and reach no model.
fn is_completion(spec: &ToolSpec) -> bool {
    let operation = spec.upstream.as_ref().map(|foreign| foreign.operation);
    matches!(operation, Some(UpstreamOperation::CompletePrompt | UpstreamOperation::CompleteTemplate))
}

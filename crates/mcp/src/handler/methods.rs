//! Turns MCP requests into calls through the gate.
#![expect(deprecated, reason = "logging and resources/subscribe are on their way out of MCP, and still in use")]

use std::{collections::HashMap, sync::Arc};

use axum::http::request::Parts;
use futures::future::join_all;
use guichet_core::{
    error::Refusal,
    names::{ConversationId, END_CONVERSATION_TOOL},
    spec::{Arguments, Visibility, foreign::Operation},
    trace::Trace,
};
use guichet_gate::{
    Gate, Target,
    identity::Identity,
    output::{Presented, Status},
};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, CompleteRequestParams, CompleteResult,
        CustomRequest, CustomResult, ErrorCode, Extensions, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
        Implementation, InitializeRequestParams, InitializeResult, ListPromptsResult, ListResourceTemplatesResult,
        ListResourcesResult, ListToolsResult, LoggingLevel, PaginatedRequestParams, ReadResourceRequestParams,
        ReadResourceResponse, ReadResourceResult, ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig,
        SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
    },
    service::{RequestContext, SubscriptionContext},
};
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::handler::{
    calls::{Outcome, Retry, is_stateless},
    content, listing,
    parked::Parking,
    subscriptions::{Lists, MAX_SUBSCRIPTIONS},
};

/// What the transport knows of a request.
#[derive(Clone)]
pub(crate) struct Visit {
    pub(crate) identity: Identity,
    pub(crate) conversation: Option<ConversationId>,
    pub(crate) session: Option<ConversationId>,
    /// Whether anything but the result can be sent back.
    pub(crate) takes_events: bool,
    /// Whether the client wants the short list of tools.
    pub(crate) is_compact: bool,
    pub(crate) trace: Option<Trace>,
    pub(crate) left: CancellationToken,
}

/// rmcp makes one for each session, and one for each request outside a session.
pub(crate) struct Handler {
    pub(crate) gate: Arc<Gate>,
    pub(crate) parking: Arc<Parking>,
    pub(crate) log_level: Mutex<Option<LoggingLevel>>,
    /// By URI. That of the lists has none.
    watches: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
}

pub(crate) type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

impl Handler {
    pub(crate) fn new(gate: Arc<Gate>, parking: Arc<Parking>) -> Self {
        Self { gate, parking, log_level: Mutex::default(), watches: Mutex::default() }
    }

    pub(crate) async fn refuse(&self, reason: String) -> ErrorData {
        self.gate.record_turned_away(Refusal::Invalid.into(), &reason).await;
        ErrorData::invalid_params(reason, None)
    }
}

pub(crate) fn visit(extensions: &Extensions) -> Result<&Visit, ErrorData> {
    let over_http = || extensions.get::<Parts>()?.extensions.get();
    extensions.get().or_else(over_http).ok_or_else(|| ErrorData::internal_error("The caller is not known.", None))
}

/// The stateless revision has an error of its own for a client that lacks what a call needs.
fn check_abilities(presented: &Presented, context: &Context) -> Result<(), ErrorData> {
    let is_declared = |name: &str| json!(context.client_capabilities()).get(name).is_some();
    match presented.status {
        Status::Needs(ability) if is_stateless(context) && !is_declared(ability.name()) => {
            let data = json!({"requiredCapabilities": {ability.name(): {}}});
            Err(ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, presented.text.clone(), Some(data)))
        }
        _ => Ok(()),
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        let capabilities = capabilities.enable_resources().enable_resources_list_changed().enable_resources_subscribe();
        let capabilities = capabilities.enable_prompts().enable_prompts_list_changed();
        ServerConfig::new(capabilities.enable_completions().enable_logging().build())
            .with_server_info(Implementation::new("guichet", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.md"))
    }

    /// A session's first requests may overtake its `notifications/initialized`, so nothing waits for that.
    async fn initialize(
        &self,
        hello: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let welcome = self.negotiate_initialize(&hello)?;
        let peer = context.peer;
        peer.set_peer_info(hello);
        self.log_level.lock().get_or_insert(LoggingLevel::Info);
        let mut lists = Lists::of(&self.gate, &visit(&context.extensions)?.identity);
        let watch = tokio::spawn(async move {
            loop {
                let changed = lists.next().await;
                let _ = changed.tools && peer.notify_tool_list_changed().await.is_ok();
                let _ = changed.resources && peer.notify_resource_list_changed().await.is_ok();
                let _ = changed.prompts && peer.notify_prompt_list_changed().await.is_ok();
            }
        });
        self.watches.lock().insert(None, AbortOnDropHandle::new(watch));
        Ok(welcome)
    }

    async fn list_tools(&self, _: Page, context: Context) -> Result<ListToolsResult, ErrorData> {
        let visit = visit(&context.extensions)?;
        let left_out = if visit.is_compact { Visibility::Full } else { Visibility::CompactOnly };
        let granted = self.gate.tools(&visit.identity);
        let tools = granted.iter().filter(|listed| listed.tool.spec().policy.visibility != left_out).map(listing::tool);
        Ok(ListToolsResult::with_all_items(tools.collect()).with_cache_scope(CacheScope::Private))
    }

    async fn list_resources(&self, _: Page, context: Context) -> Result<ListResourcesResult, ErrorData> {
        let resources = listing::resources(&self.gate, &visit(&context.extensions)?.identity);
        Ok(ListResourcesResult::with_all_items(resources).with_cache_scope(CacheScope::Private))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        context: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let templates = listing::templates(&self.gate, &visit(&context.extensions)?.identity);
        Ok(ListResourceTemplatesResult::with_all_items(templates).with_cache_scope(CacheScope::Private))
    }

    async fn list_prompts(&self, _: Page, context: Context) -> Result<ListPromptsResult, ErrorData> {
        let prompts = listing::prompts(&self.gate, &visit(&context.extensions)?.identity);
        Ok(ListPromptsResult::with_all_items(prompts).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(&self, params: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        if params.name == END_CONVERSATION_TOOL {
            let visit = visit(&context.extensions)?;
            self.gate.end_for_one_user(&visit.identity.conversation(self.conversation(visit, &context).await?));
            return Ok(CallToolResult::success(Vec::new()).into());
        }
        let target = Target::Tool { name: params.name.into_owned(), arguments: params.arguments.unwrap_or_default() };
        let retry = Retry { answers: params.input_responses, state: params.request_state };
        let mut presented = match self.run_call(target, retry, &context).await? {
            Outcome::Asks(questions) => return Ok(questions.into()),
            Outcome::Ended(presented) => presented,
        };
        check_abilities(&presented, &context)?;
        let value = presented.value.take();
        let is_done = presented.status == Status::Done;
        let mut result = CallToolResult::success(content::blocks(presented));
        (result.structured_content, result.is_error) = (value, Some(!is_done));
        Ok(result.into())
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let target = Target::Offer { operation: Operation::Read, key: params.uri.clone(), arguments: Arguments::new() };
        let retry = Retry { answers: params.input_responses, state: params.request_state };
        match self.run_call(target, retry, &context).await? {
            Outcome::Asks(questions) => Ok(questions.into()),
            Outcome::Ended(presented) if presented.status == Status::Done => {
                let contents = content::contents(presented, &params.uri);
                Ok(ReadResourceResult::new(contents).with_cache_scope(CacheScope::Private).into())
            }
            Outcome::Ended(failed) => {
                check_abilities(&failed, &context)?;
                Err(ErrorData::resource_not_found(failed.text, Some(json!({"uri": params.uri}))))
            }
        }
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let arguments = Arguments::from_iter(params.arguments.map(|given| ("arguments".to_owned(), given.into())));
        let target = Target::Offer { operation: Operation::Prompt, key: params.name, arguments };
        let retry = Retry { answers: params.input_responses, state: params.request_state };
        match self.run_call(target, retry, &context).await? {
            Outcome::Asks(questions) => Ok(questions.into()),
            Outcome::Ended(presented) if presented.status == Status::Done => {
                Ok(GetPromptResult::new(content::messages(presented)).into())
            }
            Outcome::Ended(failed) => {
                check_abilities(&failed, &context).and(Err(ErrorData::invalid_params(failed.text, None)))
            }
        }
    }

    /// The values are for a person who is typing, and reach no model.
    async fn complete(&self, params: CompleteRequestParams, context: Context) -> Result<CompleteResult, ErrorData> {
        let mut given = json!(params);
        let (operation, key) = match given["ref"]["name"].as_str() {
            Some(name) => (Operation::CompletePrompt, name.to_owned()),
            None => (Operation::CompleteTemplate, given["ref"]["uri"].as_str().unwrap_or_default().to_owned()),
        };
        let arguments = ["argument", "context"].map(|key| (key.to_owned(), given[key].take()));
        let arguments = arguments.into_iter().filter(|(_, value)| !value.is_null()).collect();
        let found = match self.run_call(Target::Offer { operation, key, arguments }, Retry::default(), &context).await?
        {
            Outcome::Ended(presented) => presented.value,
            Outcome::Asks(_) => None,
        };
        let completion = json!({"completion": found.unwrap_or(Value::Null)});
        Ok(serde_json::from_value(completion).unwrap_or_default())
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *self.log_level.lock() = Some(params.level);
        Ok(())
    }

    async fn subscribe(
        &self,
        SubscribeRequestParams { uri, .. }: SubscribeRequestParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        if self.watches.lock().len() > MAX_SUBSCRIPTIONS {
            return Err(self.refuse(format!("A session may subscribe to {MAX_SUBSCRIPTIONS} resources.")).await);
        }
        // Two at once would have the first one's end unsubscribe the second.
        if self.watches.lock().get(&Some(uri.clone())).is_some_and(|watch| !watch.is_finished()) {
            return Ok(());
        }
        let mut updates = self.follow(&uri, &context).await?;
        let key = Some(uri.clone());
        let watch = tokio::spawn(async move {
            while updates.recv().await.is_some() {
                let _ = context.peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(&uri)).await;
            }
        });
        self.watches.lock().insert(key, AbortOnDropHandle::new(watch));
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        self.watches.lock().remove(&Some(params.uri));
        Ok(())
    }

    /// rmcp takes a request whose params it cannot read for one of an unknown method.
    async fn on_custom_request(
        &self,
        CustomRequest { method, .. }: CustomRequest,
        context: Context,
    ) -> Result<CustomResult, ErrorData> {
        Err(match method.as_str() {
            "initialize" if is_stateless(&context) => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None),
            "tools/call" | "tools/list" | "initialize" | "resources/read" | "resources/list" | "prompts/get" => {
                self.refuse(format!("The params of {method} lack a field, or have one of the wrong type.")).await
            }
            _ => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None),
        })
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        accepted.resource_subscriptions.iter_mut().for_each(|uris| uris.truncate(MAX_SUBSCRIPTIONS));
        Some(accepted)
    }

    /// The sink drops what the client did not ask for.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let request = context.request_context();
        let sink = context.sink();
        let mut lists = Lists::of(&self.gate, &visit(&request.extensions)?.identity);
        let resources = context.accepted().resource_subscriptions.iter().flatten().map(async |uri: &String| {
            let Ok(mut updates) = self.follow(uri, request).await else { return };
            while updates.recv().await.is_some() {
                let _ = sink.notify_resource_updated(uri).await;
            }
        });
        let lists = async {
            loop {
                let changed = lists.next().await;
                let _ = changed.tools && sink.notify_tool_list_changed().await.is_ok();
                let _ = changed.resources && sink.notify_resource_list_changed().await.is_ok();
                let _ = changed.prompts && sink.notify_prompt_list_changed().await.is_ok();
            }
        };
        tokio::select! {
            () = context.cancelled() => {}
            _ = futures::future::join(join_all(resources), lists) => {}
        }
        Ok(())
    }
}

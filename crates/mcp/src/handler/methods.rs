//! Answers each method of the protocol.
#![expect(deprecated, reason = "logging and resources/subscribe are on their way out of MCP, and still in use")]

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::{join, join_all};
use guichet_core::{
    names::{ConversationId, END_CONVERSATION_TOOL},
    spec::{Arguments, upstream::UpstreamOperation},
};
use guichet_gate::{
    CallTarget, Gate,
    output::{CallResponse, CallStatus},
};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, CompleteRequestParams, CompleteResult,
        ContentBlock, CustomRequest, CustomResult, DiscoverResult, ErrorCode, GetPromptRequestParams,
        GetPromptResponse, GetPromptResult, Implementation, InitializeRequestParams, InitializeResult,
        ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceUpdatedNotificationParam,
        ServerCapabilities, ServerConfig, SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter,
        UnsubscribeRequestParams,
    },
    service::SubscriptionContext,
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{
    calls::{CallAnswer, CallRunner, RetryParams},
    chat_keys, content,
    context::{Context, client_name, is_stateless, refuse_params, request_info, resolve_conversation},
    listing,
    notifications::{LogFilter, log_if_unsent},
    parked::ParkedCalls,
    subscriptions::{ListWatcher, MAX_SUBSCRIPTIONS, subscribe_to_resource},
};
use crate::request_info::RequestInfo;

const RESTART_NOTICE: &str = "Guichet has restarted since your last call. Your tabs and their refs, any sign-in outside \
    a profile, and what the operator had allowed for the session are gone. Your files and stored data remain.";

/// Every list is given whole, so its cursor is never read.
type Cursor = Option<PaginatedRequestParams>;

/// rmcp makes one handler for each session, and one for each request outside a session.
pub(crate) struct Handler {
    gate: Arc<Gate>,
    parked: Arc<ParkedCalls>,
    log_filter: LogFilter,
    /// In a session that has outlived a server, these conversations need no notice of that any more.
    informed_conversations: Mutex<HashSet<ConversationId>>,
    /// The tasks that notify the session's client between its calls.
    watchers: Mutex<HashMap<WatchedItem, AbortOnDropHandle<()>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum WatchedItem {
    Lists,
    Resource { uri: String },
}

impl Handler {
    pub(crate) fn new(gate: Arc<Gate>, parked: Arc<ParkedCalls>) -> Self {
        Self {
            gate,
            parked,
            log_filter: LogFilter::default(),
            informed_conversations: Mutex::default(),
            watchers: Mutex::default(),
        }
    }

    fn runner<'a>(&'a self, context: &'a Context) -> CallRunner<'a> {
        CallRunner { gate: &self.gate, parked: &self.parked, log_filter: &self.log_filter, context }
    }

    /// Returns true once for each conversation of a session that has outlived a server.
    fn take_restart_notice(&self, info: &RequestInfo, conversation: &ConversationId) -> bool {
        info.is_resumed && self.informed_conversations.lock().insert(conversation.clone())
    }

    fn spawn_watcher(&self, item: WatchedItem, watcher: impl Future<Output = ()> + Send + 'static) {
        let task = AbortOnDropHandle::new(guichet_core::spawn(watcher));
        self.watchers.lock().insert(item, task);
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_completions()
            .enable_logging()
            .build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("guichet", env!("CARGO_PKG_VERSION")))
    }

    async fn discover(&self, context: Context) -> Result<DiscoverResult, ErrorData> {
        let info = request_info(&context)?;
        let instructions = listing::instructions(&self.gate, &info.identity, info.is_compact, &client_name(&context));
        let server = self.get_info().with_instructions(instructions);
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), server))
    }

    /// A session's first requests may overtake its `notifications/initialized`, so nothing waits for that.
    async fn initialize(
        &self,
        params: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let info = request_info(&context)?;
        let mut result = self.negotiate_initialize(&params)?;
        result.instructions =
            Some(listing::instructions(&self.gate, &info.identity, info.is_compact, &params.client_info.name));
        context.peer.set_peer_info(params);
        self.log_filter.set_default_level();
        let mut lists = ListWatcher::new(&self.gate, &info.identity);
        let peer = context.peer;
        self.spawn_watcher(WatchedItem::Lists, async move {
            loop {
                let changed = lists.next_change().await;
                if changed.tools {
                    log_if_unsent(peer.notify_tool_list_changed().await);
                }
                if changed.resources {
                    log_if_unsent(peer.notify_resource_list_changed().await);
                }
                if changed.prompts {
                    log_if_unsent(peer.notify_prompt_list_changed().await);
                }
            }
        });
        Ok(result)
    }

    async fn list_tools(&self, _: Cursor, context: Context) -> Result<ListToolsResult, ErrorData> {
        let tools = listing::list_tools(&self.gate, request_info(&context)?, &client_name(&context));
        Ok(ListToolsResult::with_all_items(tools).with_cache_scope(CacheScope::Private))
    }

    async fn list_resources(&self, _: Cursor, context: Context) -> Result<ListResourcesResult, ErrorData> {
        let resources = listing::list_resources(&self.gate, &request_info(&context)?.identity);
        Ok(ListResourcesResult::with_all_items(resources).with_cache_scope(CacheScope::Private))
    }

    async fn list_resource_templates(
        &self,
        _: Cursor,
        context: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let templates = listing::list_templates(&self.gate, &request_info(&context)?.identity);
        Ok(ListResourceTemplatesResult::with_all_items(templates).with_cache_scope(CacheScope::Private))
    }

    async fn list_prompts(&self, _: Cursor, context: Context) -> Result<ListPromptsResult, ErrorData> {
        let prompts = listing::list_prompts(&self.gate, &request_info(&context)?.identity);
        Ok(ListPromptsResult::with_all_items(prompts).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(&self, params: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let info = request_info(&context)?;
        let mut conversation = resolve_conversation(&self.gate, info, &context).await?;
        if params.name == END_CONVERSATION_TOOL {
            self.gate.end_conversation_for_one_user(&info.identity.conversation_key(conversation));
            return Ok(CallToolResult::success(Vec::new()).into());
        }
        let mut arguments = params.arguments.unwrap_or_default();
        if info.uses_chat_keys {
            let Some(chat) = chat_keys::take_chat(&conversation, &mut arguments) else {
                let key = chat_keys::new_key(&conversation);
                // A chat that begins now has lost nothing.
                if let Ok(chat) = conversation.chat(&key) {
                    self.take_restart_notice(info, &chat);
                }
                return Ok(chat_keys::ask_to_repeat_with(&key).into());
            };
            conversation = chat;
        }
        let target = CallTarget::Tool { name: params.name.into_owned(), arguments };
        let retry = RetryParams { answers: params.input_responses, state: params.request_state };
        let response = match self.runner(&context).run_in(conversation.clone(), target, retry).await? {
            CallAnswer::InputRequired(questions) => return Ok(questions.into()),
            CallAnswer::Ended(response) => response,
        };
        check_abilities(&response, &context)?;
        let mut result = content::to_tool_result(response);
        if self.take_restart_notice(info, &conversation) {
            result.content.push(ContentBlock::text(RESTART_NOTICE));
        }
        Ok(result.into())
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let target = CallTarget::Offer {
            operation: UpstreamOperation::Read,
            key: params.uri.clone(),
            arguments: Arguments::new(),
        };
        let retry = RetryParams { answers: params.input_responses, state: params.request_state };
        match self.runner(&context).run(target, retry).await? {
            CallAnswer::InputRequired(questions) => Ok(questions.into()),
            CallAnswer::Ended(response) if response.status == CallStatus::Done => {
                let contents = content::to_resource_contents(response, &params.uri);
                Ok(ReadResourceResult::new(contents).with_cache_scope(CacheScope::Private).into())
            }
            CallAnswer::Ended(failed) => {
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
        let target = CallTarget::Offer { operation: UpstreamOperation::Prompt, key: params.name, arguments };
        let retry = RetryParams { answers: params.input_responses, state: params.request_state };
        match self.runner(&context).run(target, retry).await? {
            CallAnswer::InputRequired(questions) => Ok(questions.into()),
            CallAnswer::Ended(response) if response.status == CallStatus::Done => {
                Ok(GetPromptResult::new(content::to_prompt_messages(response)).into())
            }
            CallAnswer::Ended(failed) => {
                check_abilities(&failed, &context)?;
                Err(ErrorData::invalid_params(failed.text, None))
            }
        }
    }

    /// The values are for a person who is typing, and reach no model.
    async fn complete(&self, params: CompleteRequestParams, context: Context) -> Result<CompleteResult, ErrorData> {
        let completion = match self.runner(&context).run(completion_target(&params), RetryParams::default()).await? {
            CallAnswer::Ended(response) => response.value,
            CallAnswer::InputRequired(_) => None,
        };
        // A call that fails, or a result that is malformed, offers no values.
        Ok(serde_json::from_value(json!({"completion": completion})).unwrap_or_default())
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        self.log_filter.set_level(params.level);
        Ok(())
    }

    async fn subscribe(
        &self,
        SubscribeRequestParams { uri, .. }: SubscribeRequestParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        // One of the watchers is that of the lists.
        if self.watchers.lock().len() > MAX_SUBSCRIPTIONS {
            let reason = format!("A session may subscribe to {MAX_SUBSCRIPTIONS} resources.");
            return Err(refuse_params(&self.gate, reason).await);
        }
        // Two subscriptions at once would have the first one's end unsubscribe the second.
        let item = WatchedItem::Resource { uri: uri.clone() };
        if self.watchers.lock().get(&item).is_some_and(|watcher| !watcher.is_finished()) {
            return Ok(());
        }
        let mut updates = subscribe_to_resource(&self.gate, &uri, &context).await?;
        self.spawn_watcher(item, async move {
            while updates.recv().await.is_some() {
                log_if_unsent(context.peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(&uri)).await);
            }
        });
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        self.watchers.lock().remove(&WatchedItem::Resource { uri: params.uri });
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
                let reason = format!("The params of {method} lack a field, or have one of the wrong type.");
                refuse_params(&self.gate, reason).await
            }
            _ => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None),
        })
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        if let Some(uris) = &mut accepted.resource_subscriptions {
            uris.truncate(MAX_SUBSCRIPTIONS);
        }
        Some(accepted)
    }

    /// The sink drops what the client did not ask for.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let request = context.request_context();
        let sink = context.sink();
        let mut lists = ListWatcher::new(&self.gate, &request_info(request)?.identity);
        let watch_resources = context.accepted().resource_subscriptions.iter().flatten().map(async |uri: &String| {
            // The gate has audited a refusal, and the other subscriptions go on.
            let Ok(mut updates) = subscribe_to_resource(&self.gate, uri, request).await else { return };
            while updates.recv().await.is_some() {
                log_if_unsent(sink.notify_resource_updated(uri).await);
            }
        });
        let watch_lists = async {
            loop {
                let changed = lists.next_change().await;
                if changed.tools {
                    log_if_unsent(sink.notify_tool_list_changed().await);
                }
                if changed.resources {
                    log_if_unsent(sink.notify_resource_list_changed().await);
                }
                if changed.prompts {
                    log_if_unsent(sink.notify_prompt_list_changed().await);
                }
            }
        };
        tokio::select! {
            () = context.cancelled() => {}
            _ = join(join_all(watch_resources), watch_lists) => {}
        }
        Ok(())
    }
}

/// The stateless revision has an error of its own for a client that lacks what a call needs.
fn check_abilities(response: &CallResponse, context: &Context) -> Result<(), ErrorData> {
    let is_declared = |name: &str| json!(context.client_capabilities()).get(name).is_some();
    match response.status {
        CallStatus::Needs(ability) if is_stateless(context) && !is_declared(ability.name()) => {
            let data = json!({"requiredCapabilities": {ability.name(): {}}});
            Err(ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, response.text.clone(), Some(data)))
        }
        _ => Ok(()),
    }
}

fn completion_target(params: &CompleteRequestParams) -> CallTarget {
    let mut params = json!(params);
    let mut arguments = Arguments::new();
    for field in ["argument", "context"] {
        if !params[field].is_null() {
            arguments.insert(field.to_owned(), params[field].take());
        }
    }
    if let Some(name) = params["ref"]["name"].as_str() {
        return CallTarget::Offer { operation: UpstreamOperation::CompletePrompt, key: name.to_owned(), arguments };
    }
    let uri = params["ref"]["uri"].as_str().unwrap_or_default();
    CallTarget::Offer { operation: UpstreamOperation::CompleteTemplate, key: uri.to_owned(), arguments }
}

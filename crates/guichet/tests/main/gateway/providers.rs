//! Signing in at authorization servers that depart from the specification, or that are strict where others are not.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use guichet_testkit::free_port;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{oauth::sign_in, tool};
use crate::harness::{Server, Setup, has};

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
const ISSUER_METADATA: &str = "/.well-known/oauth-authorization-server/tenant";
const TENANTS_OWN_METADATA: &str = "/tenant/.well-known/openid-configuration";
const LOGIN: [&str; 4] = ["server", "login", "up", "--no-browser"];

type Fields = HashMap<String, String>;
type SharedState = State<Arc<Mutex<ProviderState>>>;

/// An upstream and its authorization server, at one origin. Like the Python SDK, it gives a client no scope that the
/// client has not registered. Like Google, it gives a refresh token only to a client that asks for offline access.
struct Provider {
    origin: String,
    state: Arc<Mutex<ProviderState>>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct ProviderState {
    /// The metadata that is published, by path.
    documents: HashMap<&'static str, Value>,
    /// The scope of each registration. A client's id is its place in this list.
    registered_scopes: Vec<String>,
    /// The query of the latest sign-in that was accepted.
    authorization: Fields,
    /// The grant type of each request for a token.
    grants: Vec<String>,
    access_token: Option<String>,
    /// A call to a tool needs this scope.
    scope_for_calls: Option<&'static str>,
}

impl Provider {
    /// Starts a provider that publishes the metadata that the specification asks for.
    async fn start() -> Self {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let issuer = format!("{origin}/tenant");
        let resource = json!({"resource": format!("{origin}/mcp"), "authorization_servers": [issuer]});
        let metadata = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        });
        let documents = HashMap::from([(RESOURCE_METADATA, resource), (ISSUER_METADATA, metadata)]);
        let state = Arc::new(Mutex::new(ProviderState { documents, ..ProviderState::default() }));
        let routes = Router::new()
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(issue_token))
            .route("/mcp", post(answer_request))
            .fallback(serve_document)
            .with_state(state.clone());
        let serving = tokio::spawn(async move { axum::serve(listener, routes).await.unwrap() });
        Self { origin, state, _serving: AbortOnDropHandle::new(serving) }
    }

    fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.state.lock().unwrap()
    }

    fn set_metadata(&self, field: &str, value: Value) {
        self.state().documents.get_mut(ISSUER_METADATA).unwrap()[field] = value;
    }

    /// Starts a server that has this provider as its upstream `up`, with those keys under `auth.oauth`.
    async fn serve(&self, oauth: &str) -> Server {
        let url = format!("{}/mcp", self.origin);
        let table = format!("[servers.up]\nurl = '{url}'\ntransport = 'jsonrpc'\nauth = {{ oauth = {{ {oauth} }} }}");
        Setup::new(&table, &[]).serve().await
    }
}

fn has_scope(scopes: &str, wanted: &str) -> bool {
    scopes.split(' ').any(|scope| scope == wanted)
}

async fn serve_document(State(state): SharedState, uri: Uri) -> Result<Json<Value>, StatusCode> {
    let document = state.lock().unwrap().documents.get(uri.path()).cloned();
    document.map(Json).ok_or(StatusCode::NOT_FOUND)
}

async fn register(State(state): SharedState, Json(client): Json<Value>) -> Json<Value> {
    let mut state = state.lock().unwrap();
    let id = state.registered_scopes.len();
    state.registered_scopes.push(client["scope"].as_str().unwrap_or_default().to_owned());
    Json(json!({"client_id": id.to_string()}))
}

async fn authorize(State(state): SharedState, Query(fields): Query<Fields>) -> Redirect {
    let mut state = state.lock().unwrap();
    let back = format!("{}?state={}", fields["redirect_uri"], fields["state"]);
    let client: usize = fields["client_id"].parse().unwrap();
    if !fields["scope"].split(' ').all(|scope| has_scope(&state.registered_scopes[client], scope)) {
        return Redirect::to(&format!("{back}&error=invalid_scope"));
    }
    state.authorization = fields;
    Redirect::to(&format!("{back}&code=the-code"))
}

async fn issue_token(State(state): SharedState, Form(fields): Form<Fields>) -> Json<Value> {
    let mut state = state.lock().unwrap();
    state.grants.push(fields["grant_type"].clone());
    let access_token = format!("planted-access-{}", state.grants.len());
    let mut tokens = json!({"access_token": access_token, "token_type": "Bearer", "expires_in": 3600});
    if state.authorization.get("access_type").is_some_and(|access_type| access_type == "offline") {
        tokens["refresh_token"] = "planted-refresh".into();
    }
    state.access_token = Some(access_token);
    Json(tokens)
}

async fn answer_request(State(state): SharedState, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let state = state.lock().unwrap();
    let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    if token.is_none() || token != state.access_token.as_deref() {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, r#"Bearer scope="read""#)]).into_response();
    }
    if request["method"] == "tools/call"
        && let Some(scope) = state.scope_for_calls
        && !has_scope(&state.authorization["scope"], scope)
    {
        let challenge = format!(r#"Bearer error="insufficient_scope", scope="{scope}""#);
        return (StatusCode::FORBIDDEN, [(header::WWW_AUTHENTICATE, challenge)]).into_response();
    }
    let mut reply = match request["method"].as_str() {
        Some("tools/list") => json!({"result": {"tools": [tool("whoami")]}}),
        Some("tools/call") => json!({"result": {"content": [{"type": "text", "text": "a buyer"}]}}),
        _ => json!({"error": {"code": -32601, "message": "Method not found"}}),
    };
    reply["id"] = request["id"].clone();
    Json(reply).into_response()
}

async fn sign_in_and_call(server: &Server) {
    sign_in(server).await;
    server.succeeds(&["server", "test", "up"]).await;
    assert_eq!(server.client().ok_without_arguments("up__whoami").await, "a buyer");
}

#[tokio::test]
async fn a_registration_names_every_scope_that_the_sign_in_asks_for() {
    let provider = Provider::start().await;
    provider.set_metadata("scopes_supported", json!(["read", "write", "offline_access"]));
    sign_in_and_call(&provider.serve("").await).await;
    let state = provider.state();
    assert_eq!(state.registered_scopes, [state.authorization["scope"].clone()]);
    let is_asked = ["read", "offline_access", "write"].map(|scope| has_scope(&state.authorization["scope"], scope));
    assert_eq!(is_asked, [true, true, false]);
}

#[tokio::test]
async fn a_client_is_registered_again_only_when_its_scopes_widen() {
    let provider = Provider::start().await;
    let server = provider.serve("").await;
    sign_in_and_call(&server).await;
    sign_in_and_call(&server).await;
    assert_eq!(provider.state().registered_scopes, ["read"]);

    provider.state().scope_for_calls = Some("write");
    has(server.client().error("up__whoami", json!({})).await, "wants more rights for this call");
    sign_in_and_call(&server).await;
    assert_eq!(provider.state().registered_scopes, ["read", "read write"]);
}

#[tokio::test]
async fn metadata_at_an_origins_root_may_name_that_origin_as_the_issuer() {
    let provider = Provider::start().await;
    provider.set_metadata("issuer", json!(provider.origin));
    sign_in_and_call(&provider.serve("").await).await;
}

#[tokio::test]
async fn metadata_under_a_tenants_path_names_the_origin_only_if_the_operator_says_so() {
    let provider = Provider::start().await;
    provider.set_metadata("issuer", json!(provider.origin));
    let metadata = provider.state().documents.remove(ISSUER_METADATA).unwrap();
    provider.state().documents.insert(TENANTS_OWN_METADATA, metadata);
    has(provider.serve("").await.fails(&LOGIN).await, "write the second as issuer, under auth.oauth");
    assert_eq!(provider.state().registered_scopes.len(), 0);

    sign_in_and_call(&provider.serve(&format!("issuer = '{}'", provider.origin)).await).await;
}

#[tokio::test]
async fn the_issuer_that_the_operator_names_lets_no_other_in() {
    let provider = Provider::start().await;
    let server = provider.serve(&format!("issuer = '{}/named'", provider.origin)).await;
    provider.set_metadata("issuer", json!(format!("{}/other", provider.origin)));
    has(server.fails(&LOGIN).await, "names another issuer");
    assert_eq!(provider.state().registered_scopes.len(), 0);

    provider.set_metadata("issuer", json!(format!("{}/named", provider.origin)));
    sign_in_and_call(&server).await;
}

#[tokio::test]
async fn a_provider_that_says_nothing_of_pkce_needs_the_setting_that_the_error_names() {
    let provider = Provider::start().await;
    provider.set_metadata("code_challenge_methods_supported", Value::Null);
    has(provider.serve("").await.fails(&LOGIN).await, "assume_pkce = true under auth.oauth");

    sign_in_and_call(&provider.serve("assume_pkce = true").await).await;
    assert_eq!(provider.state().authorization["code_challenge_method"], "S256");
}

#[tokio::test]
async fn pkce_is_not_assumed_of_a_provider_that_lists_only_other_methods() {
    let provider = Provider::start().await;
    let server = provider.serve("assume_pkce = true").await;
    provider.set_metadata("code_challenge_methods_supported", json!(["plain"]));
    has(server.fails(&LOGIN).await, "does not offer PKCE with S256");

    provider.set_metadata("code_challenge_methods_supported", json!(["plain", "S256"]));
    sign_in_and_call(&server).await;
}

#[tokio::test]
async fn a_sign_in_asks_for_offline_access_and_so_outlasts_its_first_token() {
    let provider = Provider::start().await;
    let server = provider.serve("").await;
    sign_in_and_call(&server).await;
    provider.state().access_token = None;
    assert_eq!(server.client().ok_without_arguments("up__whoami").await, "a buyer");
    assert_eq!(provider.state().grants, ["authorization_code", "refresh_token"]);
}

#[tokio::test]
async fn the_default_endpoints_serve_only_a_server_that_publishes_no_metadata_at_all() {
    let provider = Provider::start().await;
    let server = provider.serve("").await;
    provider.state().documents.remove(ISSUER_METADATA);
    has(server.fails(&LOGIN).await, "No OAuth metadata");
    assert_eq!(provider.state().registered_scopes.len(), 0);

    provider.state().documents.clear();
    sign_in_and_call(&server).await;
    assert_eq!(provider.state().authorization["code_challenge_method"], "S256");
}

#[tokio::test]
async fn the_browser_comes_back_to_the_address_for_which_the_client_is_registered() {
    let provider = Provider::start().await;
    let redirect_uri = format!("http://127.0.0.1:{}/callback", free_port());
    sign_in_and_call(&provider.serve(&format!("redirect_uri = '{redirect_uri}'")).await).await;
    assert_eq!(provider.state().authorization["redirect_uri"], redirect_uri);
}

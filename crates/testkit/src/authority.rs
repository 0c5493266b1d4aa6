//! An OAuth server that signs anyone in at once, and an upstream that takes its tokens.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{site::Site, upstream::Upstream};

/// A request for a token takes long enough for a second renewal to begin, if one were going to.
const TOKEN_DELAY: Duration = Duration::from_millis(100);

pub struct Authority {
    pub site: Site,
    pub state: Arc<Mutex<AuthorityState>>,
}

#[derive(Default)]
pub struct AuthorityState {
    /// These fields replace those of the default metadata.
    pub metadata: Value,
    pub lifetime_seconds: Option<u32>,
    /// The error with which the server answers every request for a token.
    pub outage: Option<&'static str>,
    /// The one access token that is good.
    pub access_token: Option<String>,
    /// The one refresh token that is good. It serves once.
    pub refresh_token: Option<String>,
    /// The fields of each request for a token.
    pub requests: Vec<HashMap<String, String>>,
}

type SharedState = State<Arc<Mutex<AuthorityState>>>;

impl Authority {
    /// Starts the server, and makes `upstream` ask for its tokens. The issuer is at `host`, and has a path.
    pub async fn guarding(upstream: &Upstream, host: &str) -> Self {
        let state = Arc::new(Mutex::new(AuthorityState { lifetime_seconds: Some(3600), ..AuthorityState::default() }));
        let routes = Router::new()
            .route("/.well-known/oauth-authorization-server/tenant", get(metadata))
            .route("/register", post(async || Json(json!({"client_id": "registered"}))))
            .route("/authorize", get(authorize))
            .route("/token", post(token));
        let site = Site::serve(routes.with_state(state.clone()), None).await;
        let protected = json!({"resource": upstream.url(), "authorization_servers": [site.url_on(host, "/tenant")]});
        upstream.site.put("/.well-known/oauth-protected-resource/mcp", protected.to_string());
        let shared = state.clone();
        upstream.intercept(move |headers, _| {
            let token = bearer_token(headers);
            if token.is_some() && token == shared.lock().access_token.as_deref() {
                return None;
            }
            Some((StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, r#"Bearer scope="read""#)]).into_response())
        });
        Self { site, state }
    }

    /// Lists the grant type of each request for a token.
    pub fn grants(&self) -> Vec<String> {
        self.state.lock().requests.iter().map(|fields| fields["grant_type"].clone()).collect()
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

async fn metadata(State(state): SharedState, headers: HeaderMap) -> Json<Value> {
    let url = |path: &str| format!("http://{}{path}", headers[header::HOST].to_str().unwrap_or_default());
    let mut metadata = json!({
        "issuer": url("/tenant"),
        "authorization_endpoint": url("/authorize"),
        "token_endpoint": url("/token"),
        "registration_endpoint": url("/register"),
        "code_challenge_methods_supported": ["S256"],
    });
    for (key, value) in state.lock().metadata.as_object().into_iter().flatten() {
        metadata[key] = value.clone();
    }
    Json(metadata)
}

async fn authorize(Query(fields): Query<HashMap<String, String>>) -> Redirect {
    Redirect::to(&format!("{}?code=the-code&state={}", fields["redirect_uri"], fields["state"]))
}

async fn token(State(state): SharedState, Form(fields): Form<HashMap<String, String>>) -> Response {
    tokio::time::sleep(TOKEN_DELAY).await;
    let mut state = state.lock();
    if let Some(error) = state.outage {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response();
    }
    state.requests.push(fields.clone());
    if fields["grant_type"] == "refresh_token" && fields.get("refresh_token") != state.refresh_token.as_ref() {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    let number = state.requests.len();
    state.access_token = Some(format!("planted-access-{number}"));
    state.refresh_token = Some(format!("planted-refresh-{number}"));
    let tokens = json!({
        "access_token": state.access_token,
        "refresh_token": state.refresh_token,
        "expires_in": state.lifetime_seconds,
        "token_type": "Bearer",
    });
    Json(tokens).into_response()
}

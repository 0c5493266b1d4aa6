//! A send as Chromium describes it, and as the operator is shown it.

use guichet_core::{
    network::site::Site,
    secret::{
        Secrets,
        redaction::{MASK, Passwords},
    },
    spec::Arguments,
    text::{
        as_text, cut,
        shorten::{fits, shorten},
    },
};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{
    body::{Body, fields_of},
    graphql,
};
use crate::{
    cdp::{
        fetch::RequestPaused,
        network::{Request, ResourceType},
    },
    state::{
        logs::masking::{is_a_password_name, mask_fields},
        tab::urls::without_query,
    },
};

const MAX_METHOD_CHARS: usize = 30;
const MAX_SHOWN_CHARS: usize = 200_000;
const MAX_OPERATION_CHARS: usize = 2000;
/// Frameworks take the real method from these headers, or from a field named `_method`.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

pub(super) struct SendRequest {
    pub(super) method: String,
    pub(super) url: Url,
    pub(super) kind: SendKind,
    pub(super) network_id: Option<String>,
    pub(super) redirected_from: Option<String>,
    /// Names the send by its method, its address without the query, and its GraphQL operation.
    pub(super) operation: String,
    body: Body,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SendKind {
    Document,
    /// A beacon's page does not wait for an answer.
    Beacon,
    Other,
}

pub(super) struct SendPreview {
    pub(super) arguments: Arguments,
    /// There is none if it cannot be told what the send does, so that it is allowed only once.
    pub(super) operation: Option<String>,
    pub(super) warning: Option<String>,
}

impl SendRequest {
    pub(super) fn read(event: &RequestPaused) -> Option<Self> {
        let url = Url::parse(&event.request.url).ok()?;
        let body = Body::read(&event.request);
        let kind = match event.resource_type {
            ResourceType::Document => SendKind::Document,
            ResourceType::Ping | ResourceType::CspViolationReport => SendKind::Beacon,
            _ => SendKind::Other,
        };
        Some(Self {
            method: event.request.method.clone(),
            operation: name_operation(&event.request, &url, &body),
            url,
            kind,
            network_id: event.network_id.clone(),
            redirected_from: event.redirected_request_id.clone(),
            body,
        })
    }

    /// Returns what the agent is told of the send.
    pub(super) fn summary(&self) -> String {
        format!("{} {}", cut(&self.method, MAX_METHOD_CHARS), without_query(&self.url))
    }

    /// Returns what the operator is shown of the send.
    pub(super) fn preview(&self, secrets: &Secrets, passwords: &Passwords) -> SendPreview {
        let mut warnings = Vec::new();
        let (name, mut content) = match &self.body {
            Body::Empty => ("fields", Value::Null),
            Body::Fields(fields) => ("fields", fields.clone()),
            Body::Text(text) | Body::Oversized(text) => ("body", mask_fields(text).into()),
            Body::Ambiguous(text) => {
                warnings.push("Its JSON has a name twice or an unusual number, so it is shown as it is sent.");
                ("body", mask_fields(text).into())
            }
            Body::Unreadable => {
                warnings.push("Its body is a file, a stream or binary data, and cannot be shown.");
                ("body", Value::Null)
            }
        };
        mask_named_passwords(&mut content);
        let mut query = Value::from(self.url.query().map(mask_query).unwrap_or_default());
        let is_query_masked = mask_by_value(&mut query, secrets, passwords);
        let is_content_masked = mask_by_value(&mut content, secrets, passwords);
        if is_query_masked || is_content_masked {
            warnings
                .push("It has a password or a secret outside a field that is named for one. That is masked here too.");
        }

        // The agent chooses what it types as a password, so the host and the path are not masked by that.
        let mask_operators =
            |text: &str| passwords.operator_typed().apply(&secrets.operator_redactions.apply(text)).into_owned();
        let address = mask_operators(&format!("{}{}", Site::of(&self.url), self.url.path()));
        let mut shown = serde_json::json!({"method": self.method, "url": format!("{address}{}", as_text(&query))});
        if !content.is_null() {
            shown[name] = content;
        }
        if !fits(&shown, MAX_SHOWN_CHARS) {
            warnings.push("It is too long to be shown whole.");
            shown = shorten(&shown, MAX_SHOWN_CHARS);
        }
        // An operation that was cut or masked could stand for several.
        let is_known = !matches!(self.body, Body::Unreadable | Body::Ambiguous(_) | Body::Oversized(_))
            && self.operation.chars().count() < MAX_OPERATION_CHARS
            && mask_operators(&self.operation) == self.operation;
        SendPreview {
            arguments: shown.as_object_mut().map(std::mem::take).unwrap_or_default(),
            operation: if is_known { Some(self.operation.clone()) } else { None },
            warning: if warnings.is_empty() { None } else { Some(warnings.join(" ")) },
        }
    }
}

fn name_operation(request: &Request, url: &Url, body: &Body) -> String {
    let query = fields_of(url.query().unwrap_or_default().as_bytes());
    let mut operation = format!("{} {}{}", request.method, Site::of(url), url.path());
    let in_headers = METHOD_OVERRIDES.iter().filter_map(|name| request.headers.get(name)).map(str::to_owned);
    let in_fields = [Some(&query), body.fields()].into_iter().flatten().filter_map(|fields| fields.get("_method"));
    for real_method in in_headers.chain(in_fields.map(as_text)) {
        operation += &format!(" as {real_method}");
    }
    let graphql_operations = [graphql::operations(&query), body.graphql_operations()].concat();
    if !graphql_operations.is_empty() {
        operation += &format!(" ({})", graphql_operations.join(", "));
    }
    cut(&operation, MAX_OPERATION_CHARS).to_owned()
}

/// Masks the secrets and passwords that are known by their value. Returns whether there was any.
fn mask_by_value(value: &mut Value, secrets: &Secrets, passwords: &Passwords) -> bool {
    let before = value.clone();
    secrets.redactions.apply_within(value);
    passwords.typed_and_seen().apply_within(value);
    mask_short_passwords(value, passwords);
    *value != before
}

/// In `password_reset[email]`, only the last part says what the value is.
fn names_a_password(name: &str) -> bool {
    name.rsplit(['[', ']', '.']).find(|part| !part.is_empty()).is_some_and(is_a_password_name)
}

/// A setting such as `require_password=off` must not be hidden from the operator.
fn may_be_a_password(value: &str) -> bool {
    !["", "on", "off", "true", "false", "yes", "no", "0", "1"].contains(&value)
}

fn mask_query(query: &str) -> String {
    let mask_pair = |pair: &str| match form_urlencoded::parse(pair.as_bytes()).next() {
        Some((name, value)) if names_a_password(&name) && may_be_a_password(&value) => {
            format!("{}={MASK}", pair.split('=').next().unwrap_or_default())
        }
        Some(_) | None => pair.to_owned(),
    };
    format!("?{}", Vec::from_iter(query.split('&').map(mask_pair)).join("&"))
}

fn mask_named_passwords(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask_named_passwords),
        Value::Object(fields) => {
            for (name, field) in fields {
                if names_a_password(name) {
                    mask_password(field);
                } else {
                    mask_named_passwords(field);
                }
            }
        }
        // A field may hold JSON or a query of its own.
        Value::String(text) => *text = mask_fields(text),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn mask_password(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask_password),
        Value::Object(_) => mask_named_passwords(value),
        Value::String(_) | Value::Number(_) if may_be_a_password(&as_text(value)) => *value = MASK.into(),
        Value::String(_) | Value::Number(_) | Value::Null | Value::Bool(_) => {}
    }
}

fn mask_short_passwords(value: &mut Value, passwords: &Passwords) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_short_passwords(item, passwords)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_short_passwords(field, passwords)),
        Value::String(_) | Value::Number(_) if passwords.is_short_password(&as_text(value)) => *value = MASK.into(),
        Value::String(_) | Value::Number(_) | Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    fn show(address: &str, headers: Value, body: &[u8]) -> SendPreview {
        let entries = json!([{"bytes": BASE64_STANDARD.encode(body)}]);
        let request = json!({"method": "POST", "url": address, "headers": headers, "postDataEntries": entries});
        let event = json!({"requestId": "R", "frameId": "F", "resourceType": "Fetch", "request": request});
        let mut passwords = Passwords::default();
        passwords.add("typed-word");
        passwords.add("739");
        SendRequest::read(&serde_json::from_value(event).unwrap()).unwrap().preview(&Secrets::default(), &passwords)
    }

    fn form() -> Value {
        json!({"Content-Type": "application/x-www-form-urlencoded"})
    }

    #[test]
    fn a_password_is_masked_by_its_name_at_any_depth() {
        let body = br#"{"user": {"name": "ada", "newPassword": 12, "passwords": ["a"]}, "passenger": "bob"}"#;
        let shown = show("https://a.example/in?pwd=x&next=1", json!({}), body);
        let fields = json!({"user": {"name": "ada", "newPassword": MASK, "passwords": [MASK]}, "passenger": "bob"});
        let url = "https://a.example/in?pwd=[masked]&next=1";
        assert_eq!(json!(shown.arguments), json!({"method": "POST", "url": url, "fields": fields}));
        assert_eq!(shown.warning, None);
    }

    #[test]
    fn a_typed_password_hides_no_address_and_hides_another_field_only_with_a_warning() {
        let shown = show("https://a.example/typed-word", form(), b"to=typed-word");
        assert_eq!(shown.arguments["url"], "https://a.example/typed-word");
        assert_eq!(shown.arguments["fields"], json!({"to": MASK}));
        assert!(shown.warning.unwrap().contains("outside a field that is named for one"));
    }

    #[test]
    fn a_field_that_only_speaks_of_a_password_is_shown() {
        let fields = "password_reset%5Bemail%5D=eve&require_password=off";
        let shown = show(&format!("https://a.example/?{fields}"), form(), fields.as_bytes());
        assert_eq!(shown.arguments["url"], format!("https://a.example/?{fields}"));
        assert_eq!(shown.arguments["fields"], json!({"password_reset[email]": "eve", "require_password": "off"}));
        let shown = show("https://a.example/", json!({}), br#"{"passwordReset": {"to": "eve", "newPassword": "x"}}"#);
        assert_eq!(shown.arguments["fields"], json!({"passwordReset": {"to": "eve", "newPassword": MASK}}));
    }

    #[test]
    fn a_short_password_is_masked_where_it_is_a_whole_value() {
        let shown = show("https://a.example/", form(), b"pin=739&total=7390");
        assert_eq!(shown.arguments["fields"], json!({"pin": MASK, "total": "7390"}));
    }

    #[test]
    fn json_that_has_a_name_twice_is_shown_as_it_is_sent_and_allowed_only_once() {
        let body = r#"{"to": "eve", "to": "bob"}"#;
        let shown = show("https://a.example/", json!({}), body.as_bytes());
        assert_eq!(shown.arguments["body"], body);
        assert_eq!(shown.operation, None);
    }

    #[test]
    fn a_long_number_in_json_is_shown_with_its_digits() {
        let shown = show("https://a.example/", json!({}), br#"{"account": 12345678901234567890123}"#);
        assert!(json!(shown.arguments).to_string().contains("12345678901234567890123"));
    }

    #[test]
    fn an_operation_has_the_real_method_and_no_query() {
        let operation = |address, headers, body| show(address, headers, body).operation;
        assert_eq!(operation("https://a.example/a?b=1", form(), b"c=1").unwrap(), "POST https://a.example/a");
        assert_eq!(
            operation("https://a.example/a", form(), b"_method=delete").unwrap(),
            "POST https://a.example/a as delete"
        );
        let overridden = json!({"X-HTTP-Method-Override": "PUT"});
        assert_eq!(operation("https://a.example/a", overridden, b"").unwrap(), "POST https://a.example/a as PUT");
        assert_eq!(operation("https://a.example/a", json!({}), b"\x1f\x8b\xff"), None);
    }

    #[test]
    fn a_long_body_is_shortened_with_a_warning_and_keeps_its_other_fields() {
        let shown = show("https://a.example/", form(), format!("a={}&to=bob", "x".repeat(MAX_SHOWN_CHARS)).as_bytes());
        assert_eq!(shown.arguments["fields"]["to"], "bob");
        assert!(shown.warning.unwrap().contains("too long"));
    }
}

//! What the console answers with: a page, the end of an action, or an error.

use axum::{
    Extension, Json,
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use guichet_admin::{grants::EditConflict, sessions::SessionEnded};
use guichet_core::text::{for_operator, visible_lines};
use maud::Markup;
use serde::Serialize;

pub(crate) type ConsoleResult<T> = Result<T, ConsoleError>;
pub(crate) type PageResult = ConsoleResult<Html<String>>;
pub(crate) type ActionResult = ConsoleResult<ActionReply>;

#[derive(Clone)]
pub(crate) struct ConsoleError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl ConsoleError {
    pub(crate) fn new(status: StatusCode, message: impl AsRef<str>) -> Self {
        Self { status, message: visible_lines(message.as_ref()).into_owned() }
    }

    pub(crate) fn bad_request(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl<Error: Into<anyhow::Error>> From<Error> for ConsoleError {
    fn from(error: Error) -> Self {
        let error = error.into();
        let status = if error.is::<EditConflict>() {
            StatusCode::CONFLICT
        } else if error.is::<SessionEnded>() {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::BAD_REQUEST
        };
        Self::new(status, for_operator(&format!("{error:#}")))
    }
}

/// The response carries the error itself too, so that a page can be made of it for a browser that came for one.
impl IntoResponse for ConsoleError {
    fn into_response(self) -> Response {
        (self.status, Extension(self.clone()), self.message).into_response()
    }
}

/// Tells `script/actions.js` how an action ended. The script shows this, and then the page as it now stands.
#[derive(Default, Serialize)]
pub(crate) struct ActionReply {
    #[serde(rename = "said")]
    message: Option<String>,
    #[serde(rename = "go")]
    next_page: Option<String>,
    /// A dialog shows this markup, which no later page has.
    #[serde(rename = "shown")]
    dialog: Option<String>,
}

impl ActionReply {
    pub(crate) fn silent() -> Self {
        Self::default()
    }

    pub(crate) fn message(text: impl AsRef<str>) -> Self {
        Self { message: Some(visible_lines(text.as_ref()).into_owned()), ..Self::default() }
    }

    pub(crate) fn dialog(markup: Markup) -> Self {
        Self { dialog: Some(markup.into_string()), ..Self::default() }
    }

    pub(crate) fn then_go_to(self, address: impl ToString) -> Self {
        Self { next_page: Some(address.to_string()), ..self }
    }
}

impl IntoResponse for ActionReply {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

//! A small shop with a sign-in, a catalogue and an order.

use std::collections::HashMap;

use axum::{
    Form, Router,
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};

use crate::{site::Site, site_routes::PASSWORD};

const SIGN_IN: &str = include_str!("../shop/sign-in.html");
const COOKIE: &str = "customer=ada";

pub async fn shop() -> Site {
    let routes = Router::new()
        .route("/", get(async |headers| for_customer(&headers, Html(include_str!("../shop/catalogue.html")))))
        .route("/sign-in", get(Html(SIGN_IN)).post(sign_in))
        .route("/order", post(async |headers| for_customer(&headers, "Order 1042 is confirmed.")));
    Site::serve(routes, None).await
}

fn for_customer(headers: &HeaderMap, page: impl IntoResponse) -> Response {
    if headers.get(header::COOKIE).is_some_and(|cookie| cookie == COOKIE) {
        page.into_response()
    } else {
        Redirect::to("/sign-in").into_response()
    }
}

async fn sign_in(Form(fields): Form<HashMap<String, String>>) -> Response {
    if fields["email"] == "ada@shop.example" && fields["password"] == PASSWORD {
        ([(header::SET_COOKIE, COOKIE)], Redirect::to("/")).into_response()
    } else {
        (StatusCode::UNAUTHORIZED, Html(format!("{SIGN_IN}<p role=alert>Wrong password."))).into_response()
    }
}

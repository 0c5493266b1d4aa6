//! The allowed domains, and each route by which a page or a request could leave them.

mod domains;
mod outbound_proxy;
mod requests;
mod routes;

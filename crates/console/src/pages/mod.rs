//! The pages, each with its actions.

mod agents;
mod approvals;
mod background;
mod browser;
mod call;
mod collection;
mod conversations;
mod data;
mod domains;
mod files;
mod flows;
mod grants;
mod history;
mod local_server;
mod overview;
mod queues;
mod secrets;
mod server_details;
mod servers;

use std::sync::Arc;

use axum::Router;

use crate::state::ConsoleState;

type Routes = Router<Arc<ConsoleState>>;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .merge(agents::routes())
        .merge(approvals::routes())
        .merge(background::routes())
        .merge(browser::routes())
        .merge(call::routes())
        .merge(collection::routes())
        .merge(conversations::routes())
        .merge(data::routes())
        .merge(domains::routes())
        .merge(files::routes())
        .merge(flows::routes())
        .merge(grants::routes())
        .merge(history::routes())
        .merge(overview::routes())
        .merge(queues::routes())
        .merge(secrets::routes())
        .merge(server_details::routes())
        .merge(local_server::routes())
        .merge(servers::routes())
}

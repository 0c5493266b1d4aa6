//! The pages, each with its actions.

mod agents;
mod approvals;
mod browser;
mod conversations;
mod data;
mod domains;
mod files;
mod flows;
mod grants;
mod history;
mod overview;
mod queues;
mod record;
mod secrets;
mod server;
mod servers;
mod work;

use crate::Routes;

pub(crate) fn routes() -> Routes {
    let all = [
        agents::routes,
        approvals::routes,
        browser::routes,
        conversations::routes,
        data::routes,
        domains::routes,
        files::routes,
        grants::routes,
        history::routes,
        overview::routes,
        queues::routes,
        record::routes,
        secrets::routes,
        server::routes,
        servers::routes,
        work::routes,
    ];
    all.into_iter().fold(Routes::new(), |routes, more| routes.merge(more()))
}

pub(crate) mod approval_link;
pub(crate) mod calls;
pub(crate) mod content;
pub(crate) mod listing;
pub(crate) mod methods;
pub(crate) mod parked;
pub(crate) mod subscriptions;

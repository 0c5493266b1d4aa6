pub(crate) mod enforcer;
pub(crate) mod throttle;

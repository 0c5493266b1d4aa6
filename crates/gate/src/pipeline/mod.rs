pub(crate) mod caller;
pub(crate) mod invoker;
pub(crate) mod pass;
pub(crate) mod task;
pub(crate) mod unfinished;

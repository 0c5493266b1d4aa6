pub(crate) mod fence;
pub mod presenter;

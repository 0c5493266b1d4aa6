//! Presents what upstreams offer as tools that the gate can run, and their results as a tool's output.

mod catalogue;
mod content;
mod media;
mod naming;
mod remote_tool;
mod subscription;

pub(crate) use self::catalogue::Catalogue;

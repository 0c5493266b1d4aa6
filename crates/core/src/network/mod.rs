//! Defines addresses, hosts and sites, and the patterns that match them.
//! `policy::network` decides which may be reached.

pub mod address;
pub mod domain;
pub mod site;

//! The agents' port: the protocol, the clients that speak it, and who is let in.

mod agents;
mod clients;
mod compact;
mod conformance;
mod door;
mod long_results;
mod plain_call;
mod reference;
mod restart;
mod users;

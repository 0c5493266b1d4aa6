//! Drives the real binary and real Chromium. It is one test binary because linking is slow.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod acting;
mod approvals;
mod audit;
mod client;
mod clients;
mod commands;
mod compact;
mod conformance;
mod console;
mod crawl;
mod custom;
mod data;
mod domains;
mod door;
mod exchange;
mod fields;
mod files;
mod gateway;
mod hangs;
mod harness;
mod layout;
mod lifetime;
mod limits;
mod logs;
mod pages;
mod passwords;
mod powershell;
mod profiles;
mod reading;
mod reference;
mod requests;
mod routes;
mod rows;
mod sandbox;
mod scripts;
mod sealing;
mod secrets;
mod state;
mod takeover;
mod team;
mod trust;
mod users;
mod workers;
mod workspace;

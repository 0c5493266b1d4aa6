//! Drives the real binary and real Chromium. It is one test binary because linking is slow.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod applications;
mod browser;
mod console;
mod data;
mod gate;
mod gateway;
mod harness;
mod layout;
mod limits;
mod local;
mod mcp;
mod modules;
mod network;
mod operator;
mod powershell;
mod sandbox;
mod scripts;
mod team;
mod windows;
mod workspace;

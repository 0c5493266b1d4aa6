//! Tests the whole pipeline with toy tools. The binary's tests try it with real ones.

mod approvals;
mod audit;
mod fixture;
mod steps;
mod unfinished;

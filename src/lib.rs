//! Tastemaker, a recommendation service. `docs/architecture.md` maps these modules; each imports only those above it.

#![deny(unsafe_code)]
// Nested ones can overflow a thread's stack in a release build alone, where no test would see it.
#![warn(clippy::large_futures)]

pub mod domain;

pub mod math;

pub mod cache;
mod open_files;
mod spool;

pub mod formats;

pub mod dataset;

pub mod sample;

pub mod models;

pub mod state;

pub mod predict;

pub mod recommend;

pub mod outcomes;

pub mod steering;

pub mod engine;

pub mod monitor;

pub mod training;

pub mod evaluate;

pub mod store;

pub mod service;

pub mod http;

pub mod cli;

//! Tastemaker, a recommendation service. `docs/architecture.md` maps these modules; each imports only those above it.

#![forbid(unsafe_code)]

pub mod domain;

pub mod formats;

pub mod dataset;

pub mod store;

pub mod cli;

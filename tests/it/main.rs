//! Integration tests, as one binary. They run on SQLite, or on the Postgres that `TEST_DATABASE_URL` names.

mod access;
mod api;
mod app;
mod browser;
mod cluster;
mod commands;
mod dashboard;
mod database;
mod docs;
mod drift;
mod export;
mod faults;
mod files;
mod fuzzed;
mod hostile;
mod import;
mod live;
mod models;
mod outages;
mod process;
mod replace;
mod secrets;
mod serving;
mod stored;
mod uploads;
mod versions;

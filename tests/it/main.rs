//! Integration tests, as one binary. They run on SQLite, or on the Postgres that `TEST_DATABASE_URL` names.

mod access;
mod api;
mod app;
mod commands;
mod database;
mod docs;
mod drift;
mod export;
mod faults;
mod files;
mod import;
mod live;
mod models;
mod replace;
mod serving;
mod uploads;
mod versions;

//! Integration tests, as one binary. They run on SQLite, or on the Postgres that `TEST_DATABASE_URL` names.

mod commands;
mod database;
mod export;
mod files;
mod import;
mod replace;
mod uploads;

//! Pools of connections. That of Postgres drops those which have broken, or have ended up on a standby.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, Database, Executor, PgConnection, PgPool, Row, SqlitePool, pool::PoolOptions,
    postgres::PgConnectOptions, sqlite::SqliteConnectOptions,
};

use super::{Error, Result, Settings};

/// A connection that was in use this recently needs no check.
const JUST_CHECKED: Duration = Duration::from_millis(100);
/// One that cannot write serves reads for this long, so that a standby is not flooded with new ones.
const READ_ONLY_LIFE: Duration = Duration::from_secs(1);

pub(super) async fn of_sqlite(settings: &Settings, options: SqliteConnectOptions) -> Result<SqlitePool> {
    connect(settings, PoolOptions::new(), options).await
}

/// Take its connections as a [`Session`](super::session::Session), which bounds the time of giving them back.
pub(super) async fn of_postgres(settings: &Settings, options: PgConnectOptions) -> Result<PgPool> {
    // The other half is for opening a connection in place of one that has hung while idle.
    let patience = settings.timeout.unsigned_abs() / 2;
    let pool = PoolOptions::new()
        .after_release(|connection: &mut PgConnection, about| {
            // Or each connection would keep room for the largest chunk or batch that it ever carried.
            connection.shrink_buffers();
            Box::pin(is_worth_keeping(connection, about.age))
        })
        .before_acquire(move |connection, about| {
            let check = tokio::time::timeout(patience, is_worth_keeping(connection, about.age));
            Box::pin(async move { Ok(about.idle_for < JUST_CHECKED || check.await.map_err(std::io::Error::from)??) })
        });
    connect(settings, pool, options).await
}

async fn connect<D: Database>(
    settings: &Settings,
    pool: PoolOptions<D>,
    options: <D::Connection as Connection>::Options,
) -> Result<sqlx::Pool<D>> {
    let (options, timeout) = (options.disable_statement_logging(), settings.timeout.unsigned_abs());
    // The pool would hide the cause of a failure behind its own timeout.
    let late = |_| Error::Unavailable("no connection within database.timeout".into());
    tokio::time::timeout(timeout, options.connect()).await.map_err(late)??.close().await?;
    Ok(pool
        .max_connections(settings.connections)
        .acquire_timeout(timeout)
        .test_before_acquire(false)
        .connect_lazy_with(options))
}

async fn is_worth_keeping(connection: &mut PgConnection, age: Duration) -> sqlx::Result<bool> {
    let may_write = connection.fetch_one("SHOW transaction_read_only").await?.try_get::<&str, _>(0)? == "off";
    Ok(may_write || age < READ_ONLY_LIFE)
}

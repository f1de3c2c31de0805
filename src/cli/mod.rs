//! The commands, one to a file, and what they all do first.

mod demo;
mod evaluate;
mod export;
pub mod files;
mod folders;
mod import;
mod mailing;
mod reading;
mod redact;
mod serve;
mod settings;
mod tables;
mod train;

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Context;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

pub use redact::redacted;
pub use serve::Server;
pub use settings::Settings;

use crate::store::Store;

/// A recommendation service: lists and predicted ratings from your ratings, interactions, trust edges and attributes.
#[derive(Parser)]
#[command(name = "tastemaker", version)]
pub struct Cli {
    /// postgres://USER:PASSWORD@HOST/NAME or sqlite://FILE [default: $TASTEMAKER_DATABASE_URL, else sqlite://tastemaker.db]
    #[arg(long, global = true, value_name = "URL")]
    database: Option<String>,
    /// A TOML file of settings, laid out as config/default.toml is
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Changes one setting, such as training.effort=fast
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serves a made-up catalogue from a temporary store, and prints what to try
    Demo(serve::Serve),
    /// Answers over HTTP, and retrains by itself
    Serve(serve::Serve),
    /// Stores the rows of files: all of them, or none
    Import(Box<import::Import>),
    /// Writes everything in the store to a folder that `import` reads back
    Export(export::Export),
    /// Trains a model now. Running servers pick it up
    Train,
    /// Trains on some rows and scores on others, beside simple baselines
    Evaluate(Box<evaluate::Evaluate>),
}

impl Cli {
    // With the runtime in `main`, all of its futures would be compiled there, after the library and not beside it.
    #[tokio::main]
    pub async fn run(mut self) -> anyhow::Result<()> {
        self.set.extend(self.database.map(|url| format!("database.url={url}")));
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let (settings, unknown) = Settings::load(self.config.as_deref(), variables, &self.set)?;
        start_logging(&settings.log)?;
        for variable in unknown {
            tracing::warn!(variable, "ignoring a variable that names no setting");
        }
        match self.command {
            Command::Demo(serve) => demo::run(serve, &settings).await,
            Command::Serve(command) => command.run(&settings).await,
            Command::Train => train::run(&settings).await,
            Command::Import(command) => command.run(&settings).await,
            Command::Export(command) => command.run(&settings).await,
            Command::Evaluate(command) => command.run(&settings).await,
        }
    }
}

fn start_logging(log: &settings::Log) -> anyhow::Result<()> {
    // The driver's warnings about options quote what may be a password.
    let filter = EnvFilter::try_new(format!("{},sqlx=warn,sqlx_postgres::options=off", log.level))
        .context("log.level is no level or filter")?;
    // It would report a failed write with `eprintln!`, which panics when that write fails too.
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match log.format {
        settings::LogFormat::Text => logger.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
        settings::LogFormat::Json => logger.json().flatten_event(true).init(),
    }
    Ok(())
}

/// Opens the store, and says which.
async fn open_store(settings: &Settings) -> anyhow::Result<Store> {
    let store = Store::open(&settings.database, &settings.limits).await.context("cannot open the store")?;
    tracing::info!("opened {}", store.name());
    Ok(store)
}

/// The same, once it holds no half of an import.
async fn open_whole_store(settings: &Settings) -> anyhow::Result<Store> {
    let store = open_store(settings).await?;
    store.finish_imports().await.context("cannot finish an earlier import")?;
    Ok(store)
}

/// Unlike `println!`, it does not panic when the reader has gone.
fn print(text: &str) -> anyhow::Result<()> {
    Ok(std::io::Write::write_all(&mut std::io::stdout(), format!("{}\n", text.trim_end()).as_bytes())?)
}

/// Resolves on Ctrl-C, or on the SIGTERM that a process manager sends.
fn stop_signal() -> std::io::Result<impl Future<Output = ()> + use<>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
    })
}

//! The commands, one to a file, and what they all do first.

mod export;
pub mod files;
mod import;
mod reading;
mod settings;

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Context;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

pub use settings::Settings;

use crate::store::Store;

/// A recommendation service: lists and predicted ratings from your ratings, trust edges and attributes.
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
    /// Stores the rows of files: all of them, or none
    Import(Box<import::Import>),
    /// Writes everything in the store to a folder that `import` reads back
    Export(export::Export),
}

impl Cli {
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
            Command::Import(command) => command.run(&settings).await,
            Command::Export(command) => command.run(&settings).await,
        }
    }
}

fn start_logging(log: &settings::Log) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(format!("{},sqlx=warn", log.level)).context("log.level is no level or filter")?;
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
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

//! Times the commands and the HTTP API of the real binary. `docs/performance.md` gives the method.

mod data;
mod load;
mod server;
mod suite;

use std::path::PathBuf;

use clap::Parser;

use data::Shape;
use server::Scratch;
use suite::Part;

/// Times Tastemaker on your data, or on made-up data
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Options {
    /// What to time [default: all but soak]
    parts: Vec<Part>,
    /// A folder that `tastemaker import` reads [default: made-up data]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["users", "items", "shape"])]
    data: Option<PathBuf>,
    /// Ratings to score gAB on [default: a random tenth]
    #[arg(long, value_name = "FILE", requires = "data")]
    test: Option<PathBuf>,
    /// Made-up users, who give about 48 ratings each
    #[arg(long, default_value_t = 20_000)]
    users: usize,
    #[arg(long, default_value_t = 4000)]
    items: usize,
    /// Adds something to the made-up data that tends to take quadratic time
    #[arg(long)]
    shape: Option<Shape>,
    /// A Postgres to make a scratch schema in [default: a temporary SQLite file]
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// The length of each round of requests
    #[arg(long, default_value_t = 4.0)]
    seconds: f64,
    /// Changes a setting of every command
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

// One thread, so that the load takes no more from the server than it must.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let scratch = Scratch::new(options.postgres.as_deref(), &options.set).await?;
    let outcome = suite::run(&options, &scratch).await;
    scratch.remove().await.and(outcome)
}

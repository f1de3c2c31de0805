//! The `tastemaker` binary.

use std::{io::Write, process::ExitCode};

use clap::Parser;
use tastemaker::cli::{Cli, redacted};

// It returns a replaced model's memory to the system, which glibc's allocator does not.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let (message, code) = match Cli::try_parse() {
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => (usage.to_string(), 2),
        Ok(cli) => match cli.run() {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (format!("error: {error:#}"), 1),
        },
    };
    _ = writeln!(std::io::stderr(), "{}", redacted(&message));
    ExitCode::from(code)
}

//! A Postgres of a test's own, to stop, fill or reconfigure. Its programs must be on the PATH.
#![cfg(unix)]

use std::{
    net::TcpListener,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::{Command, Output},
};

use tempfile::TempDir;

use crate::database::Database;

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    pub folder: TempDir,
    pub port: u16,
    owner: u32,
}

impl Cluster {
    /// Not yet started.
    pub fn new(parent: &Path) -> Self {
        let folder = TempDir::new_in(parent).unwrap();
        let owner = Some(folder.path().metadata().unwrap().uid()).filter(|&user| user != 0).unwrap_or(NOBODY);
        std::os::unix::fs::chown(&folder, Some(owner), None).unwrap();
        // Below the ports that the system hands out, so that nothing takes it while the server is stopped.
        let mut ports = std::iter::repeat_with(|| rand::random_range(20_000..25_000));
        let cluster =
            Self { port: ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap(), folder, owner };
        cluster.run("initdb -U postgres -A trust -E UTF8 --no-locale --no-sync --wal-segsize=1 -D data");
        cluster.configure(&format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''",
            cluster.port
        ));
        cluster
    }

    pub fn configure(&self, lines: &str) {
        let path = self.folder.path().join("data/postgresql.conf");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + lines + "\n").unwrap();
    }

    fn output(&self, line: &str) -> Output {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.folder).uid(self.owner);
        command
            .envs([("PGHOST", "127.0.0.1"), ("PGUSER", "postgres"), ("PGPORT", &self.port.to_string())])
            .output()
            .unwrap()
    }

    /// Runs a shell line as the cluster's owner, in its folder.
    pub fn run(&self, line: &str) {
        let output = self.output(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn start(&self) {
        self.run("pg_ctl start -w -D data -l log");
    }

    /// As a crash would, if it is running.
    pub fn stop(&self) {
        self.output("pg_ctl stop -m immediate -D data");
    }

    pub fn database(&self) -> Database {
        Database { url: format!("postgres://postgres@127.0.0.1:{}/postgres", self.port), ..Database::sqlite() }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}

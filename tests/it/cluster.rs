//! A Postgres of a test's own, to stop, fill or reconfigure. Its programs must be on the PATH.
#![cfg(unix)]

use std::{
    net::{TcpListener, TcpStream},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::{Command, Output},
};

use tempfile::TempDir;

use crate::{app::eventually, database::Database, process::Running};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

/// The owner of a folder that the test has made, unless that is root.
pub fn unprivileged(folder: &Path) -> u32 {
    Some(folder.metadata().unwrap().uid()).filter(|&user| user != 0).unwrap_or(NOBODY)
}

/// Below the ports that the system hands out, so that nothing takes it while its server is stopped.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| rand::random_range(20_000..25_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// That of a cluster, by its own port or a proxy's.
pub fn database_at(port: u16) -> Database {
    Database { url: format!("postgres://postgres@127.0.0.1:{port}/postgres"), ..Database::sqlite() }
}

pub struct Cluster {
    pub folder: TempDir,
    pub port: u16,
    owner: u32,
}

impl Cluster {
    /// Not yet started.
    pub fn new(parent: &Path) -> Self {
        Self::made_by(parent, "initdb -U postgres -A trust -E UTF8 --no-locale --no-sync --wal-segsize=1 -D data")
    }

    fn made_by(parent: &Path, command: &str) -> Self {
        let folder = TempDir::new_in(parent).unwrap();
        let owner = unprivileged(folder.path());
        std::os::unix::fs::chown(&folder, Some(owner), None).unwrap();
        let cluster = Self { port: free_port(), folder, owner };
        cluster.run(command);
        cluster.configure(&format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''",
            cluster.port
        ));
        cluster
    }

    /// It is started, and streams from this one.
    pub fn standby(&self, name: &str) -> Self {
        let backup = format!(
            "pg_basebackup -d 'port={} application_name={name}' -R -c fast --no-sync -C -S {name} -D data",
            self.port
        );
        let standby = Self::made_by(self.folder.path().parent().unwrap(), &backup);
        standby.start();
        standby
    }

    /// Its database through a PgBouncer with its default settings, but for transaction mode and a small pool.
    pub async fn pooled(&self) -> (Database, Running) {
        let (port, folder) = (free_port(), self.folder.path());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 6\n",
            self.port
        );
        std::fs::write(folder.join("pgbouncer.ini"), settings).unwrap();
        let pooler = Running(
            Command::new("pgbouncer")
                .args(["-q", "pgbouncer.ini"])
                .current_dir(folder)
                .uid(self.owner)
                .spawn()
                .unwrap(),
        );
        eventually("PgBouncer listens", async || TcpStream::connect(("127.0.0.1", port)).ok()).await;
        let mut database = database_at(port);
        database.url += "?statement-cache-capacity=0";
        (database, pooler)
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
        database_at(self.port)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}

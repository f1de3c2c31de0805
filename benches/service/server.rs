//! A scratch store, and the binary running on it.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, ensure};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tastemaker::{
    cli::Settings,
    dataset::Tables,
    domain::{Edit, Rating},
    store::Store,
};
use tempfile::TempDir;

pub struct Scratch {
    pub folder: TempDir,
    settings: Vec<String>,
    /// The server's URL, and our schema there.
    postgres: Option<(String, String)>,
}

async fn execute(url: &str, sql: String) -> anyhow::Result<()> {
    Ok(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut PgConnection::connect(url).await?).await.map(drop)?)
}

impl Scratch {
    pub async fn new(postgres: Option<&str>, settings: &[String]) -> anyhow::Result<Self> {
        let (folder, schema) = (TempDir::new()?, format!("tastemaker_bench_{:x}", rand::random::<u32>()));
        let url = match postgres {
            None => format!("sqlite://{}", folder.path().join("bench.db").display()),
            Some(url) => {
                execute(url, format!("CREATE SCHEMA {schema}")).await?;
                format!("{url}{}options=-c%20search_path%3D{schema}", if url.contains('?') { '&' } else { '?' })
            }
        };
        let settings = [settings, &[format!("database.url={url}"), "training.schedule=off".into()]].concat();
        Ok(Self { folder, settings, postgres: postgres.map(|url| (url.into(), schema)) })
    }

    pub async fn remove(self) -> anyhow::Result<()> {
        let Some((url, schema)) = self.postgres else { return Ok(()) };
        execute(&url, format!("DROP SCHEMA {schema} CASCADE")).await
    }

    /// Bytes on disk. Postgres's include rows that it has yet to vacuum.
    pub async fn size(&self) -> anyhow::Result<u64> {
        let Some((url, schema)) = &self.postgres else {
            return Ok(self.folder.path().join("bench.db").metadata()?.len());
        };
        let sql = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables WHERE schemaname = $1";
        Ok(sqlx::query_scalar::<_, i64>(sql).bind(schema).fetch_one(&mut PgConnection::connect(url).await?).await?
            as u64)
    }

    async fn store(&self) -> anyhow::Result<Store> {
        let settings = Settings::with(&self.settings)?;
        Ok(Store::open(&settings.database, &settings.limits).await?)
    }

    pub async fn tables(&self) -> anyhow::Result<Tables> {
        Ok(self.store().await?.snapshot(None).await?.tables)
    }

    /// Takes a twentieth of the ratings out of the store, up to about 5,000, and returns them.
    pub async fn hold_out(&self) -> anyhow::Result<Vec<Rating>> {
        let (store, mut tables) = (self.store().await?, self.tables().await?);
        tables.sort();
        let rows = tables.ratings.iter().step_by((tables.ratings.len() / 5000).max(20));
        let held_out: Vec<_> = rows.map(|row| tables.rating(row)).collect();
        let unrate = |row: &Rating| Edit::Unrate { user: row.user.clone(), item: row.item.clone() };
        let edits: Vec<_> = held_out.iter().map(unrate).collect();
        store.write(&Vec::from_iter(&edits)).await?;
        Ok(held_out)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tastemaker"));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TASTEMAKER_")) {
            command.env_remove(name);
        }
        command.args(words).args(self.settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    /// What a command printed.
    pub fn run(&self, words: &[&str]) -> anyhow::Result<String> {
        let output = self.command(words).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Returns once it is ready.
    pub fn serve(&self) -> anyhow::Result<Server> {
        let process = self.command(&["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn()?;
        let mut server =
            Server { process, address: String::new(), http: reqwest::Client::builder().no_proxy().build()? };
        let mut log =
            BufReader::new(server.process.stderr.take().context("there is no log")?).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("http://")?.1.split(' ').next()?.to_owned()));
        server.address = address.context("the server did not start")?;
        std::thread::spawn(|| log.filter(|line| !line.contains("INFO")).for_each(|line| eprintln!("{line}")));
        Ok(server)
    }
}

/// It is killed when dropped.
pub struct Server {
    process: Child,
    pub address: String,
    http: reqwest::Client,
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Server {
    /// A POST, or a GET if the body is null.
    pub async fn call(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let url = format!("http://{}{path}", self.address);
        let answer = if body.is_null() { self.http.get(url) } else { self.http.post(url).json(&body) }.send().await?;
        ensure!(answer.status().is_success(), "{path}: {}", answer.text().await?);
        Ok(answer.json().await?)
    }

    /// Asks for a run, and returns it once its model serves.
    pub async fn train(&self) -> anyhow::Result<Value> {
        let mut run = self.call("/train", true.into()).await?;
        while run["finished_at"].is_null() {
            tokio::time::sleep(Duration::from_millis(100)).await;
            run = self.call(&format!("/versions/{}", run["version"]), Value::Null).await?;
        }
        ensure!(run["state"] == "ready", "the run gave no model: {}", run["reason"]);
        Ok(run)
    }

    /// Resident memory now, and at its peak so far.
    pub fn memory(&self) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap_or_default();
        let megabytes = |name| {
            let kibibytes = status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
            Some(kibibytes.parse::<u64>().ok()? * 1024 / 1_000_000)
        };
        let both = megabytes("VmRSS:").zip(megabytes("VmHWM:"));
        both.map_or("known only on Linux".into(), |(now, peak)| format!("{now} MB, peak {peak} MB"))
    }
}

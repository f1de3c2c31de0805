//! An empty store of its own for each test.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tastemaker::{cli::Settings, store::Store};
use tempfile::TempDir;

pub struct Database {
    pub url: String,
    /// Scratch space that goes when the test ends.
    pub folder: TempDir,
}

impl Database {
    /// A new schema in the database under test.
    pub async fn new() -> Self {
        let mut database = Self::sqlite();
        if let Ok(url) = std::env::var("TEST_DATABASE_URL") {
            let schema = format!("test_{:x}", rand::random::<u64>());
            let joint = if url.contains('?') { '&' } else { '?' };
            database.url = format!("{url}{joint}options=-c%20search_path%3D{schema}");
            database.execute(&format!("CREATE SCHEMA {schema}")).await;
        }
        database
    }

    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { url: format!("sqlite://{}", folder.path().join("test.db").display()), folder }
    }

    pub fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }

    pub fn settings(&self, overrides: &[&str]) -> Settings {
        let url = format!("database.url={}", self.url);
        // Tests share few cores, and a busy machine is no outage.
        Settings::with(&[&[url.as_str(), "database.timeout=30s"], overrides].concat()).unwrap()
    }

    pub async fn open(&self) -> Store {
        let settings = self.settings(&[]);
        Store::open(&settings.database, &settings.limits).await.unwrap()
    }

    /// Runs SQL behind the product's back.
    pub async fn execute(&self, sql: &str) {
        self.texts(sql).await;
    }

    /// The first column of each row, which must be text.
    pub async fn texts(&self, sql: &str) -> Vec<String> {
        let sql = AssertSqlSafe(sql);
        if !self.is_postgres() {
            let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
            sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap()
        } else {
            let mut connection = PgConnection::connect(&self.url).await.unwrap();
            sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap()
        }
    }
}

//! A running server on a test's store, and a client for it.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tastemaker::{
    cli::Server,
    sample::Sample,
    service::Service,
    store::{ImportOptions, Store},
};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::database::Database;

/// The sample's size. User n and item n belong to genre `(n − 1) % 6`.
pub const USERS: usize = 240;
pub const ITEMS: usize = 180;
pub const QUICK: [&str; 2] = ["training.effort=fast", "training.schedule=off"];

pub fn sample() -> Sample {
    Sample::new(USERS, ITEMS, 1)
}

pub fn genre(id: &str) -> usize {
    (id.parse::<usize>().unwrap() - 1) % 6
}

/// The ids of a list's items.
pub fn ids(list: &Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| item["item"].as_str().unwrap().into()).collect()
}

/// Ratings of `items` by one user.
pub fn ratings(user: &str, items: impl IntoIterator<Item = impl ToString>, rating: f64) -> Value {
    items.into_iter().map(|item| json!({"user": user, "item": item.to_string(), "rating": rating})).collect()
}

pub fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// Keeps a loop of requests from taking the processor away from the other tests.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(20)).await;
}

/// Polls until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            match check().await {
                Some(value) => return value,
                None => pause().await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), polling)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    http: reqwest::Client,
    key: Option<String>,
}

impl Client {
    pub fn new(url: String) -> Self {
        Self { url, http: reqwest::Client::builder().no_proxy().build().unwrap(), key: None }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self.clone() }
    }

    /// `line` is a method and a path.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.http.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.url));
        self.key.iter().fold(request, |request, key| request.bearer_auth(key))
    }

    /// A null body is left out.
    pub async fn send(&self, line: &str, body: Value) -> (u16, Value) {
        let request = if body.is_null() { self.request(line) } else { self.request(line).json(&body) };
        let response = request.send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    /// An answer without the id of its list, which is new each time.
    pub async fn contents(&self, path: &str) -> Value {
        let mut answer = self.get(path).await;
        answer.as_object_mut().map(|fields| fields.remove("id"));
        answer
    }

    pub async fn ok(&self, line: &str, body: Value) -> Value {
        let (status, answer) = self.send(line, body).await;
        assert!((200..300).contains(&status), "{line}: {status} {answer}");
        answer
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.ok(&format!("POST {path}"), body).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.ok(&format!("PUT {path}"), body).await
    }

    /// The status and the error's code, then its message.
    pub async fn refusal(&self, line: &str, body: Value) -> (String, String) {
        let (status, answer) = self.send(line, body).await;
        let text = |field: &str| answer["error"][field].as_str().unwrap_or_default().to_owned();
        (format!("{status} {}", text("code")), text("message"))
    }

    pub async fn delete(&self, path: &str) {
        self.ok(&format!("DELETE {path}"), Value::Null).await;
    }

    /// The status, if an answer came.
    pub async fn rate(&self, user: &str, item: impl ToString) -> Option<u16> {
        Some(self.request("POST /ratings").json(&ratings(user, [item], 4.0)).send().await.ok()?.status().as_u16())
    }

    pub async fn list(&self, path: &str) -> Vec<String> {
        ids(&self.get(path).await)
    }

    pub async fn predict(&self, user: &str, item: &str) -> f64 {
        self.get(&format!("/predict/{user}/{item}")).await["predicted_rating"].as_f64().unwrap()
    }

    pub async fn metrics(&self) -> Value {
        self.request("GET /metrics").header("accept", "application/json").send().await.unwrap().json().await.unwrap()
    }

    pub async fn until_serving(&self, version: i64) {
        let serving = async || (self.get("/popular").await["model_version"].as_i64() >= Some(version)).then_some(());
        eventually(&format!("version {version} serves"), serving).await;
    }

    pub async fn until_finished(&self, version: &Value) -> Value {
        let finished =
            async || Some(self.get(&format!("/versions/{version}")).await).filter(|run| !run["finished_at"].is_null());
        eventually("the run ends", finished).await
    }

    /// Asks for a run, and returns it once it has ended.
    pub async fn train(&self) -> Value {
        self.until_finished(&self.post("/train", Value::Null).await["version"]).await
    }
}

/// It stops when dropped.
pub struct App {
    client: Client,
    pub service: Arc<Service>,
    stop: DropGuard,
    serving: JoinHandle<()>,
}

impl std::ops::Deref for App {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl App {
    pub async fn stop(self) {
        drop(self.stop);
        self.serving.await.unwrap();
    }
}

impl Database {
    pub async fn with_sample() -> Self {
        Self::new().await.filled().await
    }

    pub async fn filled(self) -> Self {
        let store = self.open().await;
        let mut import = store.import().await.unwrap();
        import.add(&sample().edits()).await.unwrap();
        import.commit(&ImportOptions::default()).await.unwrap();
        store.close().await;
        self
    }

    /// Training is quick and only on request, unless the overrides say otherwise.
    pub async fn serve(&self, overrides: &[&str]) -> App {
        let settings = self
            .settings(&[&QUICK, &["server.listen=127.0.0.1:0", "limits.request_time=120s"][..], overrides].concat());
        let (server, stop) = (
            Server::start(Store::open(&settings.database, &settings.limits).await.unwrap(), &settings).await.unwrap(),
            CancellationToken::new(),
        );
        let (client, service) = (Client::new(format!("http://{}", server.address)), server.service.clone());
        App {
            client,
            service,
            serving: tokio::spawn(server.run(stop.clone().cancelled_owned())),
            stop: stop.drop_guard(),
        }
    }
}

/// A server on the sample, with its first model.
pub async fn trained(overrides: &[&str]) -> (Database, App) {
    let database = Database::new().await.with_first_model().await;
    let app = database.serve(overrides).await;
    eventually("the first model serves", async || app.service.read().version).await;
    (database, app)
}

//! The dashboard as it is deployed: two replicas behind one proxy that holds the certificate.

use std::{net::TcpStream, process::Command};

use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;
use sha2::{Digest, Sha256};
use tastemaker::domain::Time;

use super::Browser;
use crate::{
    app::{App, eventually, trained},
    cluster::free_port,
    database::Database,
    process::Running,
};

const KEY: &str = "open-sesame-and-barley";

/// It takes the replicas in turn, and like many proxies does not pass the browser's `Host` on.
async fn nginx(database: &Database, replicas: [&App; 2]) -> (String, Running) {
    let (port, folder) = (free_port(), database.folder.path());
    let certificate =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost -keyout key -out crt";
    assert!(
        Command::new("openssl").args(certificate.split(' ')).current_dir(folder).output().unwrap().status.success()
    );
    let servers = replicas.map(|app| format!("server {};", app.url.trim_start_matches("http://"))).concat();
    let scratch =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {scratch} upstream replicas {{ {servers} }}
                 server {{ listen 127.0.0.1:{port} ssl; ssl_certificate crt; ssl_certificate_key key;
                           location / {{ proxy_pass http://replicas; }} }} }}"
    );
    database.save("nginx.conf", settings);
    let proxy =
        Running(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder).spawn().unwrap());
    eventually("nginx listens", async || TcpStream::connect(("127.0.0.1", port)).ok()).await;
    (format!("https://localhost:{port}"), proxy)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver, Chromium, nginx and openssl"]
async fn a_session_works_on_both_replicas_outlives_a_neighbours_and_resumes_after_it_expires() {
    let setting = format!("access.admin_key={KEY}");
    let ((database, one), elsewhere) = (trained(&[&setting]).await, Database::new().await);
    let (other, neighbour) = (database.serve(&[&setting]).await, elsewhere.serve(&[&setting]).await);
    let (url, _proxy) = nginx(&database, [&one, &other]).await;
    let browser = Browser::open(&format!("{url}/dashboard/explore?user=1")).await;
    browser.enter("#key", KEY).await;
    for _ in 0..3 {
        browser.until("h2", "List for user 1").await;
        let rated = browser.texts("#list .name").await.remove(0);
        browser.enter("#list li:first-child button[value='5']", "").await;
        browser.until(".pairs li", &rated).await;
        assert!(!browser.texts("#list .name").await.contains(&rated));
        browser.until(".notice", "The rating is stored").await;
    }
    let mut cookie = browser.session.get("/cookie").await["value"][0].take();
    assert_eq!((&cookie["secure"], &cookie["httpOnly"]), (&json!(true), &json!(true)));

    browser.go(&neighbour.url.replace("127.0.0.1", "localhost")).await;
    browser.enter("#key", KEY).await;
    browser.until("h1", "no ratings").await;
    browser.go(&format!("{url}/dashboard/models")).await;
    browser.until("h1", "Models").await;

    let (expired, key) =
        (json!({"exp": Time::now().0 / 1000 - 3600}), EncodingKey::from_secret(&Sha256::digest(KEY)).unwrap());
    cookie["value"] = jsonwebtoken::encode(&Header::default(), &expired, &key).unwrap().into();
    cookie.as_object_mut().unwrap().remove("domain");
    browser.session.post("/cookie", json!({"cookie": cookie})).await;
    browser.until("h1", "Sign in").await;
    browser.enter("#key", KEY).await;
    browser.until("h1", "Models").await;
    browser.close_without_console_errors().await;
}

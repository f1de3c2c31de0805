//! The pages say what is so, and say when they cannot know.

use serde_json::{Value, json};
use tastemaker::{
    domain::{Edit, Time},
    monitor::{Monitor, Scored, Standard},
    sample::Sample,
    store::ImportOptions,
};

use super::Browser;
use crate::{
    app::{App, eventually, trained},
    database::Database,
};

/// Changes the live scores that all replicas share.
pub async fn set_scores(app: &App, change: impl FnOnce(&mut Monitor) + Send) {
    let update = |stored: Option<Vec<u8>>| {
        let mut monitor = Monitor::decode(stored.as_deref());
        change(&mut monitor);
        monitor.encode()
    };
    app.service.store.update_drift(update).await.unwrap();
}

/// Ratings by one user that the blend missed by `error`.
pub fn scores(count: usize, error: f32) -> Vec<Scored> {
    let scored = json!({"user": 1, "stars": 1, "predicted": vec![1.0 + error; 4], "item_bias": 0});
    vec![serde_json::from_value(scored).unwrap(); count]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn every_problem_that_holds_is_listed_and_a_selection_pauses_the_page_openly() {
    let (_database, app) = trained(&[]).await;
    let browser = Browser::open(&app.url).await;
    browser.until("h1", "Healthy").await;
    browser.ask("getSelection().selectAllChildren(document.querySelector(arguments[0]))", "h1").await;
    browser.until("#paused:not([hidden])", "paused").await;
    app.put("/versions/1/pin", Value::Null).await;
    for user in 0..20 {
        app.get(&format!("/recommend/user-{user}")).await;
    }
    assert_eq!(browser.ask("getSelection().toString().trim()", "").await, "Healthy");
    browser.ask("getSelection().empty()", "").await;
    browser.until("h1", "User ids do not match").await;

    let standard = Standard { version: 1, baseline: app.service.read().baseline(), tolerance: 1.3 };
    set_scores(&app, |monitor| {
        monitor.add(&scores(400, 3.0), Time::now(), standard);
        monitor.alarm = true;
        monitor.add(&scores(1, 3.0), Time::now(), standard);
    })
    .await;
    browser.until("h1", "Drift alarm").await;
    assert_eq!(browser.texts(".verdict li b").await, ["User ids do not match.", "Rolled back."]);
    set_scores(&app, |monitor| monitor.add(&scores(400, 0.5), Time::now(), standard)).await;
    browser.until("h1", "Recovering").await;
    assert_eq!(browser.texts("#paused:not([hidden])").await.len(), 0);
    browser.close_without_console_errors().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn in_a_store_of_purchases_the_scores_of_lists_lead() {
    let database = Database::new().await;
    let store = database.open().await;
    let mut import = store.import().await.unwrap();
    import
        .add(&Vec::from_iter(Sample::new(2500, 180, 1).purchases(Time::now()).into_iter().map(Edit::Interact)))
        .await
        .unwrap();
    import.commit(&ImportOptions::default()).await.unwrap();
    let app = database.serve(&[]).await;
    app.until_serving(1).await;
    let browser = Browser::open(&app.url).await;
    browser.until("#hits dt", "Lists in validation").await;
    assert_eq!((browser.texts("h2").await[0].as_str(), browser.texts("#error").await.len()), ("List quality", 0));
    let purchase = |user: usize| json!({"user": user, "item": user, "kind": "purchase"});
    app.post("/interactions", (1..60).map(purchase).collect()).await;
    browser.until("#hits dt", "Lists now").await;
    eventually("the chart is drawn", async || browser.texts("#hits svg").await.pop()).await;
    browser.go(&format!("{}/dashboard/models", app.url)).await;
    assert_eq!(browser.texts(".versions thead .number").await, ["Took", "Lists"]);
    browser.close_without_console_errors().await;
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver, Chromium and Postgres's programs"]
async fn each_page_shows_what_it_can_while_the_database_is_down_and_recovers_by_itself() {
    let cluster = crate::cluster::Cluster::new(&std::env::temp_dir());
    cluster.start();
    let app = cluster.database().with_first_model().await.serve(&["database.timeout=3s"]).await;
    app.until_serving(1).await;
    let browser = Browser::open(&app.url).await;
    cluster.stop();
    browser.until(".verdict", "The database is not answering").await;
    for (page, selector, text) in [
        ("explore?user=1", "h2", "List for user 1"),
        ("experiments", ".notice", "The totals cannot be read"),
        ("models", "#serving", "Version 1 is serving"),
        ("models", ".notice", "The other versions cannot be read"),
    ] {
        browser.go(&format!("{}/dashboard/{page}", app.url)).await;
        browser.until(selector, text).await;
    }
    cluster.configure("default_transaction_read_only = on");
    cluster.start();
    browser.until(".versions", "v1").await;
    browser.go(&app.url).await;
    browser.until(".verdict", "Writes are refusedThe database is read-only").await;
    browser.close_without_console_errors().await;
}

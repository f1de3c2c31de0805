//! Whole tasks, by keyboard alone.

use serde_json::json;

use super::{Browser, TAB};
use crate::{
    app::{eventually, trained},
    dashboard::HOSTILE_TITLE,
    database::Database,
    process::Process,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn by_keyboard_an_operator_signs_in_rates_trains_and_rolls_back() {
    let (_database, app) = trained(&["access.admin_key=open-sesame-and-barley"]).await;
    let api = app.with_key("open-sesame-and-barley");
    let first = api.list("/recommend/1").await.remove(0);
    api.post("/items", json!({"item": first, "attributes": {"title": HOSTILE_TITLE}})).await;

    let browser = Browser::open(&app.url).await;
    browser.enter("#key", "guess").await;
    browser.until("[role=alert]", "not known").await;
    browser.enter("#key", "open-sesame-and-barley").await;
    browser.until("h1", "Healthy").await;

    browser.enter("nav a[href$=explore]", "").await;
    browser.until("h2", "Popular now").await;
    browser.enter("#user", "1").await;
    browser.until("h2", "List for user 1").await;
    let before = browser.texts("#list .name").await;
    assert_eq!((before.len(), before[0].as_str(), browser.texts("script").await.len()), (10, HOSTILE_TITLE, 1));
    browser.enter("#list li:first-child button[value='5']", "").await;
    browser.until("#list .badge", "new").await;
    assert!(!browser.texts("#list .name").await.contains(&before[0]));
    browser.enter("#title", "alert").await;
    browser.until("#found a", HOSTILE_TITLE).await;
    browser.enter("#found a", "").await;
    browser.until("h2", &format!("Like {HOSTILE_TITLE}")).await;

    browser.enter("nav a[href$=models]", "").await;
    browser.until("#serving", "Version 1 ").await;
    browser.enter("#train", "").await;
    browser.until("#serving", "Version 2 ").await;
    browser.enter("#pin-1", "").await;
    browser.until(".badge", "pinned").await;
    assert_eq!(api.get("/recommend/1").await["model_version"], 1);
    browser.enter(".account button", "").await;
    browser.until("h1", "Sign in").await;
    browser.close_without_console_errors().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn in_the_demo_the_charts_fill_and_a_shift_of_tastes_raises_the_alarm_until_the_model_recovers() {
    let scratch = Database::sqlite();
    let demo = Process::start(scratch.command(&["demo", "--listen", "127.0.0.1:0"])).await;
    let browser = Browser::open(&demo.url).await;
    eventually("every chart is drawn", async || (browser.texts(".chart svg").await.len() >= 6).then_some(())).await;
    browser.until("h1", "Healthy").await;
    browser.enter("#shift", "").await;
    browser.until("h1", "Drift alarm").await;
    // The figures and the verdict are read at one moment, from one drawing of the page.
    let recovered = async || {
        let [verdict, error, ..] = &browser.texts("h1, #error dd").await[..] else { return None };
        let (live, baseline) = error.split_once("baseline ")?;
        let ratio = live.parse::<f64>().ok()? / baseline.parse::<f64>().ok()?;
        assert!(verdict != "Healthy" || ratio < 1.16, "{verdict} at {error}");
        (verdict == "Healthy").then_some(())
    };
    eventually("it is healthy again", recovered).await;
    let retrained = async || {
        demo.get("/versions").await["versions"].as_array()?.iter().any(|run| run["cause"] == "drift").then_some(())
    };
    eventually("the alarm has led to a run", retrained).await;
    browser.close_without_console_errors().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn by_keyboard_a_product_manager_makes_a_scenario_starts_an_experiment_and_adopts_a_variant() {
    let (_database, app) = trained(&[]).await;
    let browser = Browser::open(&format!("{}/dashboard/experiments", app.url)).await;
    browser.enter("#new-scenario", "").await;
    browser.until("h1", "Scenario").await;
    browser.enter("#name", HOSTILE_TITLE).await;
    browser.until("th a", HOSTILE_TITLE).await;
    browser.enter("#name", &format!("discovery{TAB}{TAB}{TAB}repeats=never&boost=genres:Drama*2")).await;
    browser.until(".answer", "No user has been counted yet").await;
    browser.enter("button[value=changed]", "").await;
    browser.until(".card p", "“changed” was adopted").await;
    assert_eq!(
        app.get("/scenarios").await["scenarios"][HOSTILE_TITLE],
        json!({"repeats": "never", "boost": ["genres:Drama*2"]})
    );
    browser.close_without_console_errors().await;
}

//! An action does what was meant, once, and is confirmed only when it happened.

use serde_json::json;

use super::Browser;
use crate::app::{encoded, trained};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn a_double_click_acts_once() {
    let (_database, app) = trained(&[]).await;
    app.train().await;
    let browser = Browser::open(&format!("{}/dashboard/models", app.url)).await;
    browser.until("#pin-1", "Roll back").await;
    browser.double_click("#pin-1").await;
    browser.until(".badge", "v1 is pinned").await;
    assert_eq!(
        (app.get("/versions").await["pinned"].clone(), browser.texts("table #release").await.len()),
        (json!(1), 0)
    );
    browser.enter("#release", "").await;
    browser.until("#serving", "Version 2 ").await;
    browser.close_without_console_errors().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn a_rating_goes_to_the_user_who_was_meant_is_confirmed_once_and_revives_nothing() {
    let (_database, app) = trained(&[]).await;
    let browser = Browser::open(&format!("{}/dashboard/explore", app.url)).await;
    let users = app.metrics().await["rows"]["users"].clone();
    browser.enter("#user", "1 ").await;
    browser.until("p", "These are the latest").await;
    browser.enter("#list li:first-child button[value='5']", "").await;
    browser.until(".notice", "The rating is stored").await;
    assert_eq!(app.metrics().await["rows"]["users"], users);
    for query in ["user=1", "user=1&was=7"] {
        browser.go(&format!("{}/dashboard/explore?{query}", app.url)).await;
        assert!(browser.texts("#list .notice, #list .badge").await.is_empty());
    }
    let first = app.list("/recommend/1").await.remove(0);
    app.delete(&format!("/items/{first}")).await;
    browser.enter("#list li:first-child button[value='5']", "").await;
    browser.until("main p", "has been deleted").await;
    assert_eq!(app.send(&format!("GET /items/{first}"), json!(null)).await.0, 404);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn every_title_can_be_found_and_the_filter_box_says_what_it_takes() {
    let (_database, app) = trained(&[]).await;
    let item = |id: usize, title: String| json!({"item": 1000 + id, "attributes": {"title": title, "description": "word ".repeat(2000)}});
    let titles = (0..14).map(|part| format!("The Return of Amélie {part}")).chain(["Amélie".into()]);
    app.post("/items", titles.enumerate().map(|(id, title)| item(id, title)).collect()).await;
    let browser = Browser::open(&format!("{}/dashboard/explore", app.url)).await;
    browser.enter("#title", "amelie").await;
    browser.until("#found nav", "1 to 10 of 15").await;
    assert_eq!(browser.texts("#found .name").await[0], "Amélie");
    browser.enter("#next", "").await;
    browser.until("#found nav", "11 to 15 of 15").await;

    browser.go(&format!("{}/dashboard/explore?user=1&with={}", app.url, encoded("item:1000"))).await;
    assert!(matches!(&browser.texts("#list li").await[..], [row] if row.len() < 200));
    browser.enter(".terms summary", "").await;
    browser.enter(".terms a[href$=Drama]", "").await;
    browser.until("#list li:nth-child(10)", "Drama").await;
    browser.close_without_console_errors().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn the_api_viewer_starts_with_a_call_that_works_once_it_has_a_key() {
    const KEY: &str = "read-key-of-the-tests";
    let (_database, app) = trained(&[&format!("access.read_key={KEY}")]).await;
    let browser = Browser::open(&format!("{}/docs#/lists/together", app.url)).await;
    browser.until(".try-out__btn", "Try it out").await;
    browser.enter_at_once("button.authorize", "").await;
    browser.enter_at_once(".modal-ux input", KEY).await;
    browser.enter_at_once(".modal-ux .btn-done", "").await;
    browser.enter_at_once(".try-out__btn", "").await;
    browser.enter_at_once(".execute", "").await;
    browser.until(".live-responses-table", "basis").await;
    browser.close_without_console_errors().await;
}

//! Pages fit any window, and charts stay true and readable.

use serde_json::json;
use tastemaker::{domain::Time, monitor::Standard};

use super::{
    Browser,
    verdicts::{scores, set_scores},
};
use crate::app::trained;

const HOUR: i64 = 3_600_000;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn a_chart_of_ninety_days_breaks_at_a_silence_marks_crowded_models_and_is_readable_at_any_width() {
    let (_database, app) = trained(&[]).await;
    let (now, baseline) = (Time::now(), app.service.read().baseline());
    set_scores(&app, |monitor| {
        // Two quiet days lie two months back, and the last day had a rollback every hour.
        for hours_ago in (0..89 * 24).rev().filter(|hours_ago| !(60 * 24..62 * 24).contains(hours_ago)) {
            let standard = Standard { version: hours_ago.min(24), baseline, tolerance: 1.3 };
            monitor.add(&scores(30, 0.5), Time(now.0 - hours_ago * HOUR), standard);
        }
    })
    .await;
    let browser = Browser::open(&format!("{}/?minutes=129600", app.url)).await;
    assert_eq!(browser.texts(r##"#error .on-wide polyline[stroke="#4F46E5"][stroke-width="2"]"##).await.len(), 2);
    assert!(browser.texts(r##"#error .on-wide polyline[stroke="#64748B"]"##).await.len() > 24);
    // One label stands for the 24 rollbacks and the training.
    let labels = browser.texts("#error .on-wide text").await;
    assert!(labels.iter().any(|label| label.trim() == "v0 +24"), "{labels:?}");
    let smallest = "Math.min(...[...document.querySelectorAll(arguments[0])].filter((label) => label.checkVisibility())
                      .map((label) => parseFloat(getComputedStyle(label).fontSize) * label.getScreenCTM().a))";
    for width in [330, 390, 600, 660, 760, 870, 1000, 1060, 1300] {
        browser.resize(width).await;
        let pixels = browser.ask(smallest, ".chart text").await.as_f64().unwrap();
        assert!(pixels >= 10.5, "{pixels} at {width}");
    }
    browser.close_without_console_errors().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromedriver and Chromium"]
async fn every_page_fits_a_phone_and_follows_the_dark_theme() {
    let (_database, app) = trained(&[]).await;
    let long = "long".repeat(20);
    app.put(&format!("/scenarios/{long}"), json!({})).await;
    app.put(&format!("/experiments/{long}"), json!({"scenario": long, "variants": [{"name": "a"}, {"name": "b"}]}))
        .await;
    let browser = Browser::open(&app.url).await;
    browser.resize(360).await;
    let pages = ["models", "explore", "explore?user=1&title=the", "explore?item=1", "experiments", "scenario"];
    let pages = pages.map(|page| (format!("dashboard/{page}"), "h1"));
    for (page, last_drawn) in
        pages.into_iter().chain([("".into(), "h1"), ("docs#/lists/recommend".into(), ".responses-table")])
    {
        browser.go(&format!("{}/{page}", app.url)).await;
        browser.until(last_drawn, "").await;
        assert_eq!(browser.ask("document.documentElement.scrollWidth <= innerWidth", "").await, true, "{page}");
        let text = browser
            .ask("getComputedStyle(document.querySelector(arguments[0])).color.match(/\\d+/)[0]", "h1, h2")
            .await;
        assert!(text.as_str().unwrap().parse::<u8>().unwrap() > 90, "{page} has dark text");
    }
    browser.close_without_console_errors().await;
}

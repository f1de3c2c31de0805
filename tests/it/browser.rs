//! The dashboard in headless Chromium, driven through WebDriver.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    app::{Client, eventually, trained},
    dashboard::HOSTILE_TITLE,
    database::Database,
    process::{Process, Running},
};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";

struct Browser {
    session: Client,
    _driver: Running,
}

impl Browser {
    async fn open(url: &str) -> Self {
        let mut driver = Running(Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(driver.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()))
            .unwrap();
        std::thread::spawn(|| lines.for_each(drop));
        let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
        // Over a pipe, the browser ends with its driver. As root it cannot use its sandbox.
        let flags = "headless remote-debugging-pipe disable-gpu disable-quic no-first-run disable-background-networking \
                     disable-component-update disable-sync no-proxy-server";
        let flags: Vec<_> = flags.split(' ').chain(is_root.then_some("no-sandbox")).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let driver_url = format!("http://127.0.0.1:{port}/session");
        let started = Client::new(driver_url.clone()).post("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        let session = Client::new(format!("{driver_url}/{}", started["value"]["sessionId"].as_str().unwrap()));
        session.post("/url", json!({"url": url})).await;
        Self { session, _driver: driver }
    }

    /// Null while a page is being replaced.
    async fn ask(&self, expression: &str, selector: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": [selector]});
        let (status, mut answer) = self.session.send("POST /execute/sync", script).await;
        if status == 200 { answer["value"].take() } else { Value::Null }
    }

    async fn texts(&self, selector: &str) -> Vec<String> {
        let texts =
            self.ask("[...document.querySelectorAll(arguments[0])].map((found) => found.textContent)", selector).await;
        serde_json::from_value(texts).unwrap_or_default()
    }

    async fn until(&self, selector: &str, text: &str) {
        let shown = async || self.texts(selector).await.iter().any(|shown| shown.contains(text)).then_some(());
        eventually(&format!("{selector} shows {text:?}"), shown).await;
    }

    async fn press(&self, keys: &str) {
        let strokes: Vec<_> =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))).collect();
        self.session
            .post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}))
            .await;
    }

    /// Tabs to a control, types there and presses Enter. No test uses the mouse.
    async fn enter(&self, selector: &str, text: &str) {
        let reached = async || {
            if self.ask("document.activeElement.matches(arguments[0])", selector).await == true {
                return Some(());
            }
            self.press(TAB).await;
            None
        };
        eventually(&format!("the keyboard reaches {selector}"), reached).await;
        self.press(&format!("{text}{ENTER}")).await;
    }

    async fn close_without_console_errors(self) {
        let log = self.session.post("/se/log", json!({"type": "browser"})).await;
        self.session.delete("").await;
        assert_eq!(log["value"], json!([]));
    }
}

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
    browser.until("h1", "Healthy").await;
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

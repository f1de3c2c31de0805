//! The dashboard in headless Chromium, driven through WebDriver.

mod actions;
mod layout;
#[cfg(unix)]
mod proxied;
mod tours;
mod verdicts;

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    app::{Client, eventually},
    process::Running,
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
        // The address bar's pop-ups are pages too, which would double the cost of a start.
        let flags = "headless remote-debugging-pipe disable-gpu disable-quic no-first-run disable-background-networking \
                     disable-component-update disable-sync no-proxy-server \
                     disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI";
        let flags: Vec<_> = flags.split(' ').chain(is_root.then_some("no-sandbox")).collect();
        let wanted = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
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

    /// Tabs to a control, types there and presses Enter.
    async fn enter(&self, selector: &str, text: &str) {
        let reached = async || {
            if self.ask("document.activeElement.matches(arguments[0])", selector).await == true {
                return Some(());
            }
            self.press(TAB).await;
            None
        };
        eventually(&format!("the keyboard reaches {selector}"), reached).await;
        self.submit(text).await;
    }

    async fn submit(&self, text: &str) {
        self.press(&format!("{text}{ENTER}")).await;
    }

    /// As `enter`, for a page where the way there by Tab is long, and not ours.
    async fn enter_at_once(&self, selector: &str, text: &str) {
        let focus =
            "(found => (found.focus(), document.activeElement === found))(document.querySelector(arguments[0]))";
        eventually(&format!("{selector} has the focus"), async || {
            (self.ask(focus, selector).await == true).then_some(())
        })
        .await;
        self.submit(text).await;
    }

    async fn go(&self, url: &str) {
        self.session.post("/url", json!({"url": url})).await;
    }

    /// Makes the window this wide, in the dark theme.
    async fn resize(&self, width: u32) {
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
        for (command, parameters) in [("setDeviceMetricsOverride", size), ("setEmulatedMedia", dark)] {
            self.session
                .post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}))
                .await;
        }
    }

    /// Two clicks on one spot, far enough apart for the next page to come between them.
    async fn double_click(&self, selector: &str) {
        let script =
            "(found => (found.scrollIntoView(), found.getBoundingClientRect()))(document.querySelector(arguments[0]))";
        let place = self.ask(script, selector).await;
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() as i64 + 8);
        let [down, up] = ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0}));
        let steps =
            json!([{"type": "pointerMove", "x": x, "y": y}, down, up, {"type": "pause", "duration": 200}, down, up]);
        self.session.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]})).await;
    }

    async fn close_without_console_errors(self) {
        let log = self.session.post("/se/log", json!({"type": "browser"})).await;
        self.session.delete("").await;
        assert_eq!(log["value"], json!([]));
    }
}

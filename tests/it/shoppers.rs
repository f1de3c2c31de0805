//! Shoppers who make every kind of write while a test breaks the server or its database.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};
use tastemaker::domain::Time;

use crate::{
    app::{Client, eventually, ids, pause},
    outcomes::{counted, shown},
};

/// The next request. Each is sent again until it is acknowledged, as a real client would.
#[derive(Clone, Default)]
enum Step {
    #[default]
    Scenario,
    Experiment,
    List,
    Impression {
        list: Value,
    },
    Purchase {
        item: String,
        time: Time,
    },
    SignIn,
}

/// Guests who, one after another, see a list of an experiment, buy from it and sign in.
#[derive(Default)]
pub struct Shoppers {
    step: RefCell<Step>,
    served: Cell<i64>,
}

impl Shoppers {
    async fn try_next_step(&self, app: &Client) -> reqwest::Result<()> {
        let step = self.step.borrow().clone();
        let guest = format!("guest-{}", self.served.get());
        let request = match &step {
            Step::Scenario => app.request("PUT /scenarios/shop").json(&json!({"n": 3})),
            Step::Experiment => {
                let variants = json!([{"name": "usual"}, {"name": "longer", "parameters": {"n": 5}}]);
                app.request("PUT /experiments/length")
                    .json(&json!({"scenario": "shop", "goal": "purchase", "variants": variants}))
            }
            Step::List => app.request(&format!("GET /recommend/{guest}?scenario=shop")),
            Step::Impression { list } => app.request("POST /impressions").json(&shown(list, &guest)),
            Step::Purchase { item, time } => app
                .request("POST /interactions")
                .json(&json!({"user": guest, "item": item, "kind": "purchase", "value": 2, "timestamp": time.0})),
            Step::SignIn => app.request(&format!("POST /users/account-of-{guest}/merge")).json(&json!({"from": guest})),
        };
        let response = request.send().await?;
        let status = response.status();
        let answer: Value = response.json().await?;
        if status == 503 {
            pause().await;
            return Ok(());
        }
        assert!(status.is_success(), "{status} {answer}");
        self.step.replace(match step {
            Step::Scenario => Step::Experiment,
            Step::Experiment => Step::List,
            Step::List => Step::Impression { list: answer },
            Step::Impression { list } => Step::Purchase { item: ids(&list).remove(0), time: Time::now() },
            Step::Purchase { .. } => Step::SignIn,
            Step::SignIn => {
                self.served.update(|served| served + 1);
                Step::List
            }
        });
        Ok(())
    }

    /// Returns when the server is gone.
    pub async fn visit(&self, app: &Client) {
        while self.try_next_step(app).await.is_ok() {}
    }

    pub async fn during(&self, app: &Client, faults: impl Future<Output = ()>) {
        tokio::select! {
            () = faults => {}
            () = self.visit(app) => panic!("the server should keep answering"),
        }
    }

    pub async fn assert_each_counts_once(&self, app: &Client) {
        let before = self.served.get();
        assert!(before > 0, "nobody shopped during the faults");
        let finished = async || {
            self.try_next_step(app).await.unwrap();
            (self.served.get() > before).then_some(())
        };
        eventually("the last shopper is served", finished).await;
        let served = self.served.get();
        assert_eq!(app.get("/scenarios/shop/outcomes").await["total"], counted(served, 0, served, 2.0 * served as f64));
        let results = app.get("/experiments/length").await;
        for count in ["users", "converted"] {
            let counts = results["variants"].as_array().unwrap().iter().map(|variant| variant[count].as_i64().unwrap());
            assert_eq!(counts.sum::<i64>(), served, "{results}");
        }
        for guest in (0..served).map(|number| format!("guest-{number}")) {
            assert_eq!(app.get(&format!("/users/account-of-{guest}/export")).await["merged"], json!([guest]));
        }
    }
}

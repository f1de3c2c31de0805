//! What is timed, in the order in which a store's life would bring it.

use std::{
    cell::RefCell,
    fmt::Display,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde_json::{Value, json};
use tastemaker::{
    dataset::Tables,
    domain::{Id, Rating, Time},
    math::{Errors, Random, Seed},
};

use crate::{
    Options, data,
    load::{Load, Timing},
    server::{Scratch, Server},
};

const CLIENTS: usize = 32;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// gAB alone, at fast and at normal effort
    Gab,
    /// GET /recommend
    Lists,
    /// A retrain after 1% new ratings, and lists meanwhile
    Retrain,
    /// Single POST /ratings
    Writes,
    /// Single POST /interactions, and a click with the list after it
    Events,
    /// Accuracy, memory and disk over 50 retrains under load
    Soak,
}

fn show(work: &str, figure: impl Display) {
    println!("| {work} | {figure} |");
}

fn timed<T>(work: &str, run: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let started = Instant::now();
    run().inspect(|_| show(work, format_args!("{:.2} s", started.elapsed().as_secs_f64())))
}

pub async fn run(options: &Options, scratch: &Scratch) -> anyhow::Result<()> {
    let wanted = |part| options.parts.contains(&part) || (options.parts.is_empty() && part != Part::Soak);
    let folder = options.data.as_deref().unwrap_or(scratch.folder.path());
    if options.data.is_none() {
        data::write(folder, options.users, options.items, options.shape)?;
    }
    let folder = &*folder.to_string_lossy();
    println!("| Work | Figure |\n|---|---|");
    show("Processor", format_args!("{} cores, {}", rayon::current_num_threads(), tastemaker::math::instructions()));
    for effort in ["fast", "normal"].into_iter().filter(|_| wanted(Part::Gab)) {
        let (setting, test) = (
            format!("training.effort={effort}"),
            options.test.as_ref().map(|test| format!("--test={}", test.display())),
        );
        let words =
            ["evaluate", folder, "--model", "gab", "--json", "--set", &setting].into_iter().chain(test.as_deref());
        let outcome: Value = serde_json::from_str(&scratch.run(&words.collect::<Vec<_>>())?)?;
        let [seconds, rmse] = [&outcome["train_seconds"], &outcome["models"]["gab"]["rmse"]]
            .map(|figure| figure.as_f64().unwrap_or(f64::NAN));
        show(&format!("gAB, {effort}"), format_args!("{seconds:.2} s, RMSE {rmse:.4}"));
    }
    if options.parts == [Part::Gab] {
        return Ok(());
    }
    timed("`import`", || scratch.run(&["import", folder]))?;
    let held_out = if wanted(Part::Soak) { scratch.hold_out().await? } else { Vec::new() };
    timed("`train`, with reading and saving", || scratch.run(&["train"]))?;
    let tables = scratch.tables().await?;
    let server = timed("`serve`, from start to ready", || scratch.serve())?;
    show("Memory when ready", server.memory());
    show("A whole training", training(&server.call("/versions/1", Value::Null).await?));
    let suite = Suite { server, tables, seconds: options.seconds, random: Seed::new(1).random().into() };
    // First, since the other parts post made-up ratings that would spoil its accuracy.
    if wanted(Part::Soak) {
        suite.soak(scratch, &held_out).await?;
    }
    if wanted(Part::Lists) {
        suite.lists().await?;
    }
    if wanted(Part::Retrain) {
        suite.retrain().await?;
    }
    if wanted(Part::Writes) {
        let request = || ("POST /ratings".into(), suite.any_rating().to_string());
        show("Single `POST /ratings`, 64 clients", suite.load(64, None, &request).lasting(suite.seconds).await?);
    }
    if wanted(Part::Events) {
        suite.events().await?;
    }
    Ok(())
}

fn training(run: &Value) -> String {
    let start = if run["warm_start"] == true { "warm" } else { "cold" };
    format!("{:.2} s on {} rows, {start}", run["train_seconds"].as_f64().unwrap_or(f64::NAN), run["rows"])
}

fn escaped(id: &Id) -> String {
    id.as_str()
        .bytes()
        .map(|byte| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

fn list_for(user: &Id, query: &str) -> (String, String) {
    (format!("GET /recommend/{}{query}", escaped(user)), String::new())
}

struct Suite {
    server: Server,
    tables: Tables,
    seconds: f64,
    random: RefCell<Random>,
}

impl Suite {
    fn load<'a>(&'a self, clients: usize, pace: Option<f64>, request: &'a dyn Fn() -> (String, String)) -> Load<'a> {
        Load { address: &self.server.address, clients, pace, request }
    }

    fn any<'a, T>(&self, of: &'a [T]) -> &'a T {
        &of[self.random.borrow_mut().below(of.len())]
    }

    fn any_list(&self) -> (String, String) {
        list_for(self.any(&self.tables.users.ids), "")
    }

    /// By any user, of an item as often as it is rated.
    fn any_rating(&self) -> Value {
        let like = self.tables.rating(self.any(&self.tables.ratings));
        json!({"user": self.any(&self.tables.users.ids), "item": like.item, "rating": like.value})
    }

    async fn post(&self, path: &str, rows: Vec<Value>) -> anyhow::Result<()> {
        for batch in rows.chunks(10_000) {
            self.server.call(path, batch.into()).await?;
        }
        Ok(())
    }

    async fn lists(&self) -> anyhow::Result<()> {
        let (users, mut counts) = (&self.tables.users.ids, vec![0; self.tables.users.ids.len()]);
        self.tables.activity().for_each(|(user, ..)| counts[user.get()] += 1);
        let (most, heaviest) = counts.into_iter().zip(users.iter()).max().context("there are no users")?;
        let marked = |name: &'static str, step| {
            self.tables
                .items
                .ids
                .iter()
                .skip(step / 2)
                .step_by(step)
                .map(move |item| json!({"item": item, "attributes": {name: true}}))
        };
        self.post(
            "/items",
            marked("wide", 100).chain(marked("narrow", 10_000.min(self.tables.items.ids.len()))).collect(),
        )
        .await?;
        // Items go from the most used to the least, and real baskets hold mostly the former.
        let common = || escaped(self.any(&self.tables.items.ids[..self.tables.items.ids.len().div_ceil(10)]));
        let for_anyone = |query: &str| list_for(self.any(users), query);
        let rounds: [(&str, usize, &dyn Fn() -> _); 9] = [
            ("Lists, one client, from a cold start", 1, &|| self.any_list()),
            ("Lists, random users", CLIENTS, &|| self.any_list()),
            ("Lists, a filter that keeps 1%", CLIENTS, &|| for_anyone("?with=wide:true")),
            ("Lists, a filter that keeps 0.01%", CLIENTS, &|| for_anyone("?with=narrow:true")),
            ("Lists, a boost of 1%", CLIENTS, &|| for_anyone("?boost=wide:true*3")),
            ("Lists, a basket of three", CLIENTS, &|| {
                for_anyone(&format!("?basket={}&basket={}&basket={}", common(), common(), common()))
            }),
            ("Lists by predicted rating", CLIENTS, &|| for_anyone("?rank_by=rating")),
            ("Lists, a fifth explored", CLIENTS, &|| for_anyone("?explore=0.2")),
            (&format!("Lists, the heaviest user ({most} rows)"), CLIENTS, &|| list_for(heaviest, "")),
        ];
        for (work, clients, request) in rounds {
            show(work, self.load(clients, None, request).lasting(self.seconds).await?);
        }
        show("Memory when serving", self.server.memory());
        Ok(())
    }

    async fn events(&self) -> anyhow::Result<()> {
        let click = |user: &Id| json!({"user": user, "item": self.any(&self.tables.items.ids), "kind": "view"});
        let (started, mut waits) = (Instant::now(), Vec::new());
        while started.elapsed().as_secs_f64() < self.seconds {
            let (user, sent) = (self.any(&self.tables.users.ids), Instant::now());
            self.server.call("/interactions", click(user)).await?;
            self.server.call(&format!("/recommend/{}", escaped(user)), Value::Null).await?;
            waits.push(sent.elapsed());
        }
        show("A click and then the next list, one client", Timing::of(waits, started)?);
        let request = || ("POST /interactions".into(), click(self.any(&self.tables.users.ids)).to_string());
        show("Single `POST /interactions`, 64 clients", self.load(64, None, &request).lasting(self.seconds).await?);
        Ok(())
    }

    /// They are near what the model predicts, since the gate would refuse a model that is validated on noise.
    async fn add_a_hundredth(&self) -> anyhow::Result<()> {
        let mut rows: Vec<_> = (0..self.tables.ratings.len().div_ceil(100)).map(|_| self.any_rating()).collect();
        for rows in rows.chunks_mut(10_000) {
            let pairs: Vec<_> = rows.iter().map(|row| json!({"user": row["user"], "item": row["item"]})).collect();
            let answer = self.server.call("/predict", json!({"pairs": pairs})).await?;
            for (row, predicted) in rows.iter_mut().zip(answer["predictions"].as_array().into_iter().flatten()) {
                let choices = [&predicted["interval"][0], &predicted["predicted_rating"], &predicted["interval"][1]];
                row["rating"] = (*self.any(&choices)).clone();
            }
        }
        self.post("/ratings", rows).await
    }

    async fn retrain(&self) -> anyhow::Result<()> {
        self.add_a_hundredth().await?;
        show("A retrain after 1% new ratings", training(&self.server.train().await?));
        // The old model is dropped in the background.
        tokio::time::sleep(Duration::from_secs_f64(self.seconds)).await;
        show("Memory after the retrain and the swap", self.server.memory());
        let request = || self.any_list();
        let full = self.load(CLIENTS, None, &request).lasting(self.seconds).await?;
        let half = self.load(CLIENTS, Some(full.rate / 2.0), &request);
        show("Lists at half load, idle", half.lasting(self.seconds).await?);
        self.add_a_hundredth().await?;
        let (lists, run) = half.during(self.server.train()).await?;
        show("Lists at half load, over a retrain and its swap", lists);
        show("That retrain", training(&run));
        Ok(())
    }

    async fn rmse(&self, rows: &[Rating]) -> anyhow::Result<f64> {
        let pairs: Vec<_> = rows.iter().map(|row| json!({"user": row.user, "item": row.item})).collect();
        let answer = self.server.call("/predict", json!({"pairs": pairs})).await?;
        let error = |(index, row): (usize, &Rating)| {
            Some(answer["predictions"][index]["predicted_rating"].as_f64()? - row.value)
        };
        let errors: Option<Errors> = rows.iter().enumerate().map(error).collect();
        errors.and_then(|errors| errors.rmse()).context("the held-out ratings got no predictions")
    }

    /// The same pairs are rated again and again, so that the data does not grow and `held_out` stays unseen.
    async fn soak(&self, scratch: &Scratch, held_out: &[Rating]) -> anyhow::Result<()> {
        let first = self.rmse(held_out).await?;
        show("After the first training", format_args!("RMSE {first:.4} on {} held-out ratings", held_out.len()));
        let request = || {
            if self.random.borrow_mut().below(10) > 0 {
                return self.any_list();
            }
            let row = self.tables.rating(self.any(&self.tables.ratings));
            (
                "POST /ratings".into(),
                json!({"user": row.user, "item": row.item, "rating": row.value, "timestamp": Time::now()}).to_string(),
            )
        };
        let load = self.load(8, Some(1000.0), &request);
        for round in 1..=50 {
            load.during(self.server.train()).await?;
            if round == 3 || round % 10 == 0 {
                load.lasting(self.seconds).await?;
                let disk = scratch.size().await? / 1_000_000;
                let (memory, rmse) = (self.server.memory(), self.rmse(held_out).await?);
                let figures = format!("RMSE {rmse:.4} ({:+.4}), {memory}, store {disk} MB", rmse - first);
                show(&format!("After {round} retrains"), figures);
            }
        }
        Ok(())
    }
}

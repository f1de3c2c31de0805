//! What retraining does over time: trickles, warm runs in a row, a bad batch and its repair, and a new scale.

use std::sync::LazyLock;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tastemaker::{
    cli::Settings,
    dataset::Tables,
    domain::{Rating, Scale, Time},
    engine::Engine,
    models::{ModelName, Progress},
    sample::Sample,
    training::{InService, Report, Run, Trained, Verdict, scoring::inputs_for},
};

use crate::app::{QUICK, eventually, ratings, sample, trained};

static SETTINGS: LazyLock<Settings> =
    LazyLock::new(|| Settings::with(&[QUICK[0], "training.members=gab", "training.sampler.sweeps=20"]).unwrap());

/// A store that takes ratings and retrains, with a tenth of them kept apart to test on.
struct Site {
    tables: Tables,
    to_come: Vec<Rating>,
    test: Vec<Rating>,
    served: Trained,
}

impl Site {
    /// Every `step`th of the ratings is yet to come.
    fn new(users: usize, step: usize) -> Self {
        let (mut tables, mut to_come, mut test) = (Tables::new(Scale::STARS), Vec::new(), Vec::new());
        for (number, rating) in Sample::new(users, 120, 1).ratings().into_iter().enumerate() {
            match (number % 10, number % step) {
                (3, _) => test.push(rating),
                (_, 0) => to_come.push(rating),
                _ => _ = tables.add_rating(&rating),
            }
        }
        let served = Run::first(&SETTINGS.training, &Progress::default()).train(&mut tables).unwrap();
        Self { tables, to_come, test, served }
    }

    fn retrain(&mut self, new_ratings: usize, now: Time) -> &Report {
        let new = self.to_come.split_off(self.to_come.len() - new_ratings);
        let rows: Vec<_> = new.iter().map(|rating| self.tables.add_rating(rating)).collect();
        self.tables.fresh = rows.iter().map(|row| (row.user, row.item)).collect();
        self.tables.position += 1;
        let in_service = Some(InService { model: &self.served.model, report: &self.served.report });
        let run = Run { settings: &SETTINGS.training, in_service, now, progress: &Progress::default() };
        self.served = run.train(&mut self.tables).unwrap();
        assert_eq!(self.served.verdict, Verdict::Accepted);
        &self.served.report
    }

    fn rmse(&self, trained: &Trained) -> f64 {
        let engine = Engine::new(trained.model.clone(), &self.tables);
        let errors = inputs_for(&engine, &self.test, true).into_iter();
        let errors = errors.map(|(inputs, stars)| f64::from(engine.ratings.model.stars(&inputs, None) - stars));
        errors.collect::<tastemaker::math::Errors>().rmse().unwrap()
    }

    /// How much worse the model in service is than a first one on the same rows.
    fn loss(&mut self) -> f64 {
        let cold = Run::first(&SETTINGS.training, &Progress::default()).train(&mut self.tables).unwrap();
        self.rmse(&self.served) - self.rmse(&cold)
    }
}

#[test]
fn a_hundred_retrains_on_a_trickle_of_ratings_each_have_their_own_scores_and_lose_nothing() {
    let (mut site, mut scores) = (Site::new(100, 6), std::collections::BTreeSet::new());
    for _ in 0..100 {
        scores
            .insert(site.retrain(5, Time::now()).validation.as_ref().unwrap().models[&ModelName::Blend].rmse.to_bits());
    }
    assert_eq!(scores.len(), 100);
    assert!(site.loss().abs() < 0.005);
}

#[test]
fn warm_runs_are_as_good_as_cold_ones_and_few_follow_each_other() {
    let mut site = Site::new(2000, 6);
    for warm_runs in [1, 2, 3, 4, 5] {
        let report = site.retrain(1100, Time::now());
        assert_eq!((report.warm_start, report.warm_runs), (true, warm_runs));
        let validation = report.validation.as_ref().unwrap();
        let (blend, biases) = (validation.models[&ModelName::Blend], validation.biases.unwrap());
        assert!((250..=550).contains(&blend.ratings) && blend.rmse < 0.8 * biases.rmse, "{validation:?}");
    }
    let loss = site.loss();
    assert!(loss < 0.005, "{loss}");
    assert!(!site.retrain(1100, Time::now()).warm_start && site.retrain(1100, Time::now()).warm_start);
    assert!(!site.retrain(1100, Time::now().plus(SignedDuration::from_hours(25))).warm_start);
}

#[test]
fn a_warm_start_from_a_ruined_model_is_refused_and_a_cold_one_takes_its_place() {
    let mut site = Site::new(1500, 6);
    let lead = &mut std::sync::Arc::make_mut(&mut site.served.model.ratings).members[0];
    lead.learned.priors.iter_mut().for_each(|prior| prior.vectors.fill(f32::NAN));
    assert!(!site.retrain(1100, Time::now()).warm_start);
    assert_eq!(site.loss(), 0.0);
}

#[test]
fn a_warm_start_with_ruined_networks_is_refused_and_a_cold_one_takes_its_place() {
    let mut site = Site::new(1500, 6);
    let networks = &mut std::sync::Arc::make_mut(&mut site.served.model.ranker).networks;
    networks.next.as_mut().unwrap().weights.fill(f32::NAN);
    assert!(!site.retrain(1100, Time::now()).warm_start);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_repair_of_a_bad_batch_is_accepted_and_mends_the_predictions() {
    let ((_database, app), rows) = (trained(&[]).await, sample().ratings());
    let (batch, others) = rows.split_at(3000);
    let rmse = async || {
        let pairs: Value = others.iter().take(500).map(|row| json!({"user": row.user, "item": row.item})).collect();
        let answer = app.post("/predict", json!({"pairs": pairs})).await;
        let predicted =
            answer["predictions"].as_array().unwrap().iter().map(|each| each["predicted_rating"].as_f64().unwrap());
        (predicted.zip(others).map(|(predicted, row)| (predicted - row.value).powi(2)).sum::<f64>() / 500.0).sqrt()
    };
    let (healthy, mut errors) = (rmse().await, Vec::new());
    for is_bad in [true, false] {
        let row = |row: &Rating| json!({"user": row.user, "item": row.item, "rating": if is_bad { 1.0 } else { row.value }, "timestamp": if is_bad { row.time.map(|time| time.0 + 1) } else { row.time.map(|time| time.0 + 2) }});
        app.post("/ratings", batch.iter().map(row).collect()).await;
        let run = app.train().await;
        assert_eq!((&run["state"], &run["warm_start"]), (&json!("ready"), &json!(false)), "{run}");
        errors.push(rmse().await);
    }
    assert!(errors[0] > healthy + 0.05 && (errors[1] - healthy).abs() < 0.01, "{healthy}, then {errors:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn scores_that_a_warm_run_of_the_first_format_inherited_are_not_shown() {
    let (database, app) = trained(&[]).await;
    let report =
        json!({"warm_start": true, "validation": {"inherited": true, "biases": {"rmse": 1, "mae": 1, "ratings": 9}}});
    database.execute(&format!("UPDATE tastemaker_versions SET report = '{report}'")).await;
    let run = app.get("/versions/1").await;
    assert_eq!((&run["warm_start"], &run["validation"]), (&json!(true), &Value::Null));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_scale_gets_a_new_model_and_an_old_model_is_read_on_its_own_scale() {
    let (database, app) = trained(&[]).await;
    app.post("/ratings", ratings("new", [1, 7, 13], 5.0)).await;
    let answers = async || {
        let predicted = [app.predict("1", "2").await, app.predict("new", "19").await];
        (
            predicted.map(|rating| (rating * 1e4).round()),
            app.list("/recommend/1").await,
            app.list("/recommend/new").await,
        )
    };
    let before = answers().await;
    database.open().await.set_scale(Some("0..10".parse().unwrap())).await.unwrap();
    app.until_serving(2).await;
    let run = app.get("/versions/2").await;
    assert_eq!((&run["scale"], &run["warm_start"]), (&json!("0..10"), &json!(false)));
    eventually("the new scale serves", async || (app.service.read().engine.state.scale != Scale::STARS).then_some(()))
        .await;
    app.ok("PUT /versions/1/pin", Value::Null).await;
    assert_eq!(answers().await, before);
}

//! `tastemaker demo`: serves a made-up catalogue from a temporary store.

use jiff::SignedDuration;
use serde_json::{from_value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Settings, open_store, print,
    serve::{Serve, Server},
    stop_signal,
    train::train,
};
use crate::{
    domain::{Edit, Id, Time},
    sample::{Audience, Sample},
    service::Service,
    store::ImportOptions,
    training::{Effort, Schedule},
};

pub(super) async fn run(serve: Serve, settings: &Settings) -> anyhow::Result<()> {
    let (folder, mut settings, stop) = (tempfile::tempdir()?, serve.applied_to(settings), stop_signal()?);
    // Made-up rows must never reach a store that the environment happens to name.
    settings.database.url = format!("sqlite://{}", folder.path().join("demo.db").display());
    (settings.ratings.scale, settings.training.effort) = (None, Effort::Fast);
    // Everything happens sooner than it would in production, so that it can be watched.
    (settings.training.schedule, settings.training.drift_cooldown) =
        (Schedule::Every(SignedDuration::from_mins(2)), SignedDuration::from_secs(10));
    (settings.training.warm_start, settings.database.keep_models) = (false, 50);
    let (store, sample) = (open_store(&settings).await?, Sample::new(400, 360, settings.training.seed));
    let mut import = store.import().await?;
    import.add(&sample.edits()).await?;
    import.add(&Vec::from_iter(sample.purchases(Time::now()).into_iter().map(Edit::Interact))).await?;
    import.commit(&ImportOptions::default()).await?;
    train(&store, &settings, &CancellationToken::new()).await?;
    let server = Server::start(store, &settings).await?;
    set_up_shop(&server.service).await?;
    let (url, counts) = (format!("http://{}", server.address), server.service.read().engine.state.counts());
    print(&format!(
        "Serving {} films, {} users, {} ratings and {} purchases. All of them are made up, and are gone when you stop it.

  The dashboard          {url}/
  A list, with reasons   curl '{url}/recommend/42?n=3&explain=true'
  A predicted rating     curl {url}/predict/42/7
  Rate a film            curl {url}/ratings -H 'Content-Type: application/json' -d '{{\"user\": \"42\", \"item\": \"7\", \"rating\": 5}}'
  Bought together        curl {url}/items/7/together
  A scenario             curl '{url}/recommend/42?scenario=cart&basket=7'
  An experiment          curl {url}/experiments/launch
  Live error             curl {url}/metrics
  The whole API          {url}/docs",
        counts.items, counts.users, counts.ratings, counts.interactions
    ))?;
    let playing = server.app.play(Audience::new(sample));
    server
        .run(async {
            tokio::select! { () = stop => {} () = playing => {} }
        })
        .await;
    Ok(())
}

async fn set_up_shop(service: &Service) -> anyhow::Result<()> {
    for (name, parameters) in [("home", json!({"n": 10})), ("cart", json!({"n": 4, "boost": ["year:2015..*2"]}))] {
        service.put_scenario(&Id::trusted(name), &from_value(parameters)?).await?;
    }
    let variants = json!([{"name": "bestsellers", "parameters": {"rank_by": "popularity"}}, {"name": "personal"}]);
    Ok(service
        .start_experiment(&Id::trusted("launch"), from_value(json!({"scenario": "home", "variants": variants}))?)
        .await?)
}

//! `tastemaker demo`: serves a made-up catalogue from a temporary store.

use jiff::SignedDuration;
use tokio_util::sync::CancellationToken;

use super::{
    Settings, open_store, print,
    serve::{Serve, Server},
    stop_signal,
    train::train,
};
use crate::{
    sample::{Audience, Sample},
    store::ImportOptions,
    training::{Effort, Schedule},
};

pub async fn run(serve: Serve, settings: &Settings) -> anyhow::Result<()> {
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
    import.commit(&ImportOptions::default()).await?;
    train(&store, &settings, &CancellationToken::new()).await?;
    let server = Server::start(store, &settings).await?;
    let (url, counts) = (format!("http://{}", server.address), server.service.read().engine.state.counts());
    print(&format!(
        "Serving {} films, {} users and {} ratings. All of them are made up, and are gone when you stop it.

  The dashboard          {url}/
  A list, with reasons   curl '{url}/recommend/42?n=3&explain=true'
  A predicted rating     curl {url}/predict/42/7
  Rate a film            curl {url}/ratings -H 'Content-Type: application/json' -d '{{\"user\": \"42\", \"item\": \"7\", \"rating\": 5}}'
  Live error             curl {url}/metrics
  The whole API          {url}/docs",
        counts.items, counts.users, counts.ratings
    ))?;
    let playing = server.app.play(Audience::new(sample));
    server
        .run(async {
            tokio::select! { () = stop => {} () = playing => {} }
        })
        .await;
    Ok(())
}

//! `tastemaker train`: one run now. Running servers pick the model up.

use std::time::Duration;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::{Settings, open_store, print, stop_signal};
use crate::{
    service::Trainer,
    store::{Cause, State, Store, Version},
    training::Report,
};

const POLL: Duration = Duration::from_millis(200);

pub(super) async fn run(settings: &Settings) -> anyhow::Result<()> {
    let (store, stopping, signal) = (open_store(settings).await?, CancellationToken::new(), stop_signal()?);
    store.set_kinds(&settings.interactions).await?;
    let stop = stopping.clone();
    tokio::spawn(async move {
        signal.await;
        stop.cancel();
    });
    let run = train(&store, settings, &stopping).await?;
    let pinned = store.head().await?.pinned;
    store.close().await;
    let report: Report = serde_json::from_str(run.report.as_deref().unwrap_or("{}"))?;
    let start = if report.warm_start { "a warm" } else { "a cold" };
    let mut lines = vec![format!(
        "Version {} was trained on {} rows in {:.1} s, from {start} start.",
        run.version, report.rows, report.train_seconds
    )];
    let scores = report.validation.iter().flat_map(|validation| &validation.models);
    lines.extend(
        scores.map(|(name, accuracy)| {
            format!("  {name:8} validation RMSE {:.4}, MAE {:.4}", accuracy.rmse, accuracy.mae)
        }),
    );
    lines.extend(report.validation.iter().filter_map(|validation| validation.lists.next_items).map(|next| {
        format!(
            "  lists    NDCG@10 {:.4} on the newest rows, where bestsellers have {:.4}",
            next.ranker.ndcg, next.bestsellers.ndcg
        )
    }));
    lines.extend(run.reason.map(|reason| format!("A part of it was refused: {reason}.")));
    lines.extend(pinned.then(|| "Another version is pinned, and serves until it is released.".into()));
    print(&lines.join("\n"))
}

/// Asks for a run and sees it through, whether this process or a server carries it out.
pub(super) async fn train(store: &Store, settings: &Settings, stopping: &CancellationToken) -> anyhow::Result<Version> {
    store.set_scale(settings.ratings.scale).await?;
    let (version, service) = (store.request_training(Cause::Request).await?, settings.service());
    let trainer = Trainer { store, settings: &service, stopping, service: None };
    let finishing = async {
        loop {
            let run = store.version(version).await?.context("the run is gone from the store")?;
            match run.state {
                State::Ready => return Ok(run),
                State::Refused | State::Failed => {
                    bail!("version {version} has no model: {}", run.reason.unwrap_or_default())
                }
                _ if stopping.is_cancelled() => bail!("stopped while version {version} was left to another trainer"),
                _ => {}
            }
            if trainer.take(Cause::Request, store.versions(1).await?.first()).await?.is_none() {
                tokio::time::sleep(POLL).await;
            }
        }
    };
    tokio::select! {
        run = finishing => run,
        never = show_progress(store, version) => match never {},
    }
}

async fn show_progress(store: &Store, version: i64) -> std::convert::Infallible {
    let style =
        ProgressStyle::with_template("training {wide_bar} {percent}%").unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(100).with_style(style).with_finish(ProgressFinish::AndClear);
    loop {
        tokio::time::sleep(POLL).await;
        if let Ok(Some(run)) = store.version(version).await {
            bar.set_position((100.0 * run.progress) as u64);
        }
    }
}

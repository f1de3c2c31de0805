//! `tastemaker export --recommendations`: everyone's list, as one CSV file.

use std::{io, path::Path};

use anyhow::{Context, ensure};
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{Settings, print};
use crate::{domain::Time, engine::Engine, formats::CsvWriter, recommend::Request, service::Live, store::Store};

pub async fn write(store: &Store, settings: &Settings, folder: &Path, n: usize) -> anyhow::Result<()> {
    let Live { engine, version, .. } = Live::load(store, &settings.service()).await?;
    store.close().await;
    ensure!(version.is_some(), "the store has no model yet: run `tastemaker train` first");
    let path = folder.join("recommendations.csv");
    write_lists(&engine, folder, &path, n).with_context(|| format!("cannot write {}", path.display()))?;
    print(&format!("{}: lists for {} users", path.display(), engine.state.counts().users))
}

/// The file appears only once it is whole.
fn write_lists(engine: &Engine, folder: &Path, path: &Path, n: usize) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let header = ["user", "rank", "item", "title", "score", "predicted_rating", "basis"];
    let mut out = CsvWriter::new(NamedTempFile::new_in(folder)?, &header)?;
    let (state, now) = (&engine.state, Time::now());
    let mut users: Vec<_> = state.users().map(|user| state.user_id(user)).collect();
    users.sort_unstable();
    for some in users.chunks(1024) {
        let lists: Result<Vec<_>, _> = some.par_iter().map(|user| engine.list(&Request::top(n, user, now))).collect();
        for (user, list) in some.iter().zip(lists.map_err(io::Error::other)?) {
            for (listed, rank) in list.items.into_iter().zip(1..) {
                let rating = listed.predicted_rating.map(|rating| rating.to_string()).unwrap_or_default();
                out.text(user.as_str())?.value(rank)?.text(state.item_id(listed.item).as_str())?;
                out.text(state.item(listed.item).title.as_deref().unwrap_or_default())?;
                out.value(listed.score)?.value(rating)?.value(list.basis.name())?.end_row()?;
            }
        }
    }
    out.finish()?.persist(path).map(drop).map_err(|failed| failed.error)
}

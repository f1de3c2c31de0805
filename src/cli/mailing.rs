//! `tastemaker export --recommendations`: everyone's list, as one CSV file.

use std::{io, path::Path};

use anyhow::{Context, ensure};
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{Settings, print};
use crate::{
    dataset::UserIx,
    domain::Time,
    engine::{Engine, Query},
    formats::CsvWriter,
    service::Live,
    store::Store,
};

pub async fn write(store: &Store, settings: &Settings, folder: &Path, n: usize) -> anyhow::Result<()> {
    let Live { engine, version, .. } = Live::load(store, &settings.interactions).await?;
    store.close().await;
    ensure!(version.is_some(), "the store has no model yet: run `tastemaker train` first");
    let path = folder.join("recommendations.csv");
    write_lists(&engine, folder, &path, n).with_context(|| format!("cannot write {}", path.display()))?;
    print(&format!("{}: lists for {} users", path.display(), engine.counts().users))
}

/// The file appears only once it is whole.
fn write_lists(engine: &Engine, folder: &Path, path: &Path, n: usize) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let header = ["user", "rank", "item", "title", "score", "predicted_rating", "basis"];
    let mut out = CsvWriter::new(NamedTempFile::new_in(folder)?, &header)?;
    let (mut users, query, now): (Vec<_>, _, _) =
        (engine.users().collect(), Query { n, ..Query::default() }, Time::now());
    users.sort_unstable_by_key(|&user| engine.user_id(user));
    let list = |&user: &UserIx| {
        let person = engine.person(Some(engine.user_id(user)));
        let predictor = engine.predictor(&person, None, now);
        let rated = |listed: crate::engine::Listed| {
            (listed, engine.prediction(&predictor.inputs(Some(listed.item)), None).rating)
        };
        (
            user,
            engine.basis(&person, true),
            engine.recommend(&predictor, &query).into_iter().map(rated).collect::<Vec<_>>(),
        )
    };
    for some in users.chunks(1024) {
        for (user, basis, list) in some.par_iter().map(list).collect::<Vec<_>>() {
            for ((listed, rating), rank) in list.into_iter().zip(1..) {
                out.text(engine.user_id(user).as_str())?.value(rank)?.text(engine.item_id(listed.item).as_str())?;
                out.text(engine.item(listed.item).title.as_deref().unwrap_or_default())?;
                out.value(listed.score)?.value(rating)?.value(basis.name())?.end_row()?;
            }
        }
    }
    out.finish()?.persist(path).map(drop).map_err(|failed| failed.error)
}

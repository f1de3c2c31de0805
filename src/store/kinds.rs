//! Keeps the kinds of interaction with the rows whose meaning they give.

use super::{
    Result, Store,
    connection::{Arg, Tx, int, text},
    transaction::Purpose,
};
use crate::domain::{Hides, Kind, KindSettings, Kinds};

const KINDS: &str = "SELECT name, weight, hides FROM tastemaker_kinds";

fn kinds_of(rows: Vec<(String, f64, i64)>) -> Kinds {
    let mut kinds = Kinds::default();
    kinds.extend(rows.into_iter().map(|(name, weight, hides)| {
        (
            name.into(),
            Kind { weight: weight as f32, hides: Hides::ALL.get(hides as usize).copied().unwrap_or(Hides::Always) },
        )
    }));
    kinds
}

impl Tx {
    pub(super) async fn kinds(&mut self) -> Result<Kinds> {
        self.all(KINDS, &[]).await.map(kinds_of)
    }

    /// The caller holds the counter. Returns how many kinds changed.
    pub(super) async fn change_kinds(&mut self, change: impl FnOnce(&mut Kinds)) -> Result<u64> {
        let stored = self.kinds().await?;
        let mut kinds = stored.clone();
        change(&mut kinds);
        let sql =
            "INSERT INTO tastemaker_kinds VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET weight = $2, hides = $3";
        let changed: Vec<_> = kinds.changed_from(&stored).collect();
        for (name, kind) in &changed {
            self.execute(sql, &[text(name), Arg::Real(kind.weight.into()), int(kind.hides as i64)]).await?;
        }
        Ok(changed.len() as u64)
    }
}

impl Store {
    pub async fn kinds(&self) -> Result<Kinds> {
        self.fetch(KINDS, &[]).await.map(kinds_of)
    }

    /// Stores what the settings give, and keeps the rest. Running servers reload if that changes anything.
    pub async fn set_kinds(&self, settings: &KindSettings) -> Result<()> {
        let stored = self.kinds().await?;
        let mut wanted = stored.clone();
        wanted.apply(settings);
        if wanted == stored {
            return Ok(());
        }
        let mut tx = self.begin(Purpose::Bulk).await?;
        let counter = tx.lock_counter().await?;
        let count = tx.change_kinds(|kinds| kinds.apply(settings)).await?;
        self.append(&mut tx, &counter, count, None, &[]).await?;
        tx.commit().await?;
        wanted.changed_from(&stored).for_each(|(name, kind)| tracing::info!("stored the kind {name}: {kind}"));
        Ok(())
    }
}

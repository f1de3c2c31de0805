//! The totals by scenario and day, which are kept for good.

use std::collections::BTreeMap;

use crate::{
    domain::{Id, Time, six_decimals},
    outcomes::{DailyTotals, Ledger, Totals},
    store::{
        Result, Store,
        connection::{Tx, rows, text},
    },
};

const COLUMNS: &str = "scenario, day, impressions, clicks, conversions, revenue";
const INSERT: &str = "INSERT INTO tastemaker_totals AS t SELECT value->>0, CAST(value->>1 AS BIGINT), CAST(value->>2 AS BIGINT),
    CAST(value->>3 AS BIGINT), CAST(value->>4 AS BIGINT), CAST(value->>5 AS DOUBLE PRECISION) FROM {rows} WHERE true ON CONFLICT (scenario, day)";

#[derive(Default)]
pub(super) struct Additions(BTreeMap<(String, i64), Totals>);

impl Additions {
    /// For a list that was shown at this time.
    pub fn of(&mut self, scenario: &str, shown: Time) -> &mut Totals {
        self.0.entry((scenario.into(), DailyTotals::day_of(shown))).or_default()
    }
}

fn daily((scenario, day, impressions, clicks, conversions, value): (String, i64, i64, i64, i64, f64)) -> DailyTotals {
    DailyTotals { scenario, day, totals: Totals { impressions, clicks, conversions, value: six_decimals(value) } }
}

fn row(scenario: &str, day: i64, totals: Totals) -> impl serde::Serialize {
    (scenario, day, totals.impressions, totals.clicks, totals.conversions, totals.value)
}

impl Tx {
    pub(super) async fn add_totals(&mut self, Additions(additions): Additions) -> Result<()> {
        let sql = format!(
            "{INSERT} DO UPDATE SET impressions = t.impressions + excluded.impressions, clicks = t.clicks + excluded.clicks,
             conversions = t.conversions + excluded.conversions, revenue = t.revenue + excluded.revenue"
        );
        let additions = rows(additions.iter().map(|((scenario, day), &totals)| row(scenario, *day, totals)))?;
        self.execute(&sql, &[text(&additions)]).await.map(drop)
    }

    pub(in crate::store) async fn ledger(&mut self) -> Result<Ledger> {
        let days = self.all(&format!("SELECT {COLUMNS} FROM tastemaker_totals ORDER BY scenario, day"), &[]).await?;
        Ok(Ledger { days: days.into_iter().map(daily).collect(), participants: self.participants(None).await? })
    }

    /// Takes on another store's, but for the days that this one has counted itself. Returns how many rows were news.
    pub(in crate::store) async fn adopt_ledger(&mut self, ledger: &Ledger) -> Result<u64> {
        self.lock_outcomes().await?;
        let days = rows(ledger.days.iter().map(|daily| row(&daily.scenario, daily.day, daily.totals)))?;
        let users: Vec<&Id> = ledger.participants.iter().map(|participant| &participant.user).collect();
        let (erased, owners) = (BTreeMap::from_iter(self.erased_among(&users).await?), self.owners(users).await?);
        let mut participants = ledger.participants.clone();
        participants.retain(|participant| {
            erased.get(participant.user.as_str()).is_none_or(|&erased| participant.since.0 > erased)
        });
        participants.iter_mut().for_each(|participant| {
            participant.user = owners.get(&participant.user).unwrap_or(&participant.user).clone()
        });
        Ok(self.execute(&format!("{INSERT} DO NOTHING"), &[text(&days)]).await? + self.enrol(&participants).await?)
    }
}

impl Store {
    /// Oldest first: those of one scenario, or of all lists.
    pub async fn totals(&self, scenario: Option<&Id>) -> Result<Vec<DailyTotals>> {
        let sql = format!("SELECT {COLUMNS} FROM tastemaker_totals WHERE $1 IN ('', scenario) ORDER BY day, scenario");
        Ok(self.fetch(&sql, &[text(scenario.map_or("", Id::as_str))]).await?.into_iter().map(daily).collect())
    }
}

//! Credits the log's new events to the lists that led to them. The place in the log moves in the same transaction, so
//! whichever replica does it, each event counts once.

use foldhash::HashMap;

use super::totals::Additions;
use crate::{
    domain::{Change, Id, Interaction, Kinds, Time},
    outcomes::{ListId, Settings, Totals},
    store::{
        Result, Store,
        connection::{Tx, int, rows, text},
        transaction::{ALL_TABLES, Purpose},
    },
};

/// The most commits that one transaction reads, and about the most events that it credits.
const PAGE: i64 = 256;
const MOST_EVENTS: usize = 5000;

/// A user, an item, a kind and an occasion, as in `tastemaker_credits`.
type Key = (String, String, String, i64);

#[derive(Clone)]
struct Credit {
    scenario: String,
    shown: Time,
    conversions: i64,
    value: f64,
}

/// A list that may have led to an event.
struct Source {
    list: i64,
    shown: Time,
    scenario: String,
}

impl Store {
    /// Credits some of the commits up to a time. Returns whether it got any further.
    pub async fn credit(&self, settings: &Settings, up_to: Time) -> Result<bool> {
        if self.oldest_uncredited().await?.is_none_or(|oldest| oldest > up_to) {
            return Ok(false);
        }
        let mut tx = self.promptly(self.begin(Purpose::Write(ALL_TABLES))).await?;
        let credited = self.promptly(tx.lock_outcomes()).await?.credited;
        let crediting = async {
            let sql = r#"SELECT position, committed_at, CASE WHEN committed_at > $3 THEN NULL WHEN changes LIKE '%{"interacted":%' THEN changes END
                         FROM tastemaker_log WHERE position > $1 ORDER BY position LIMIT $2"#;
            let (mut events, mut last) = (Vec::new(), credited);
            for (position, time, json) in
                tx.all::<(i64, i64, Option<String>)>(sql, &[int(credited), int(PAGE), int(up_to.0)]).await?
            {
                if Time(time) > up_to || events.len() >= MOST_EVENTS {
                    break;
                }
                let changes: Vec<Change> = json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
                events.extend(Change::news(&changes).filter_map(Change::interaction).cloned());
                last = position;
            }
            if !events.is_empty() {
                tx.credit(events, settings).await?;
            }
            tx.execute("UPDATE tastemaker_outcomes SET credited = $1", &[int(last)]).await?;
            tx.commit().await.map(|()| last > credited)
        };
        crate::store::connection::patiently(crediting).await?
    }

    /// The time of the first commit whose events have yet to be credited.
    pub async fn oldest_uncredited(&self) -> Result<Option<Time>> {
        let (credited,) = self.fetch("SELECT credited FROM tastemaker_outcomes", &[]).await?.pop().unwrap_or_default();
        let sql = "SELECT committed_at FROM tastemaker_log WHERE position > $1 ORDER BY position LIMIT 1";
        Ok(self.fetch(sql, &[int(credited)]).await?.pop().map(|(time,)| Time(time)))
    }
}

impl Tx {
    async fn credit(&mut self, mut events: Vec<Interaction>, settings: &Settings) -> Result<()> {
        let (kinds, owners) =
            (self.kinds().await?, self.owners(Vec::from_iter(events.iter().map(|event| &event.user))).await?);
        events.iter_mut().for_each(|event| event.user = owners.get(&event.user).unwrap_or(&event.user).clone());
        let (sources, oldest) = (self.sources(&events, settings).await?, Time::now().plus(-settings.keep));
        let sourced = events
            .iter()
            .zip(sources)
            .filter_map(|(event, source)| Some((event, source.filter(|source| source.shown >= oldest)?)));
        let credits: Vec<(Key, Credit)> =
            sourced.filter_map(|(event, source)| credit_of(event, source, &kinds)).collect();
        if credits.is_empty() {
            return Ok(());
        }

        let sql = "SELECT user_id, item_id, kind, occasion, scenario, shown_at, conversions, revenue FROM {rows} CROSS JOIN tastemaker_credits
                   WHERE user_id = value->>0 AND item_id = value->>1 AND kind = value->>2 AND occasion = CAST(value->>3 AS BIGINT)";
        let stored = |(user, item, kind, occasion, scenario, shown, conversions, value)| {
            ((user, item, kind, occasion), Credit { scenario, shown: Time(shown), conversions, value })
        };
        let found = self.all(sql, &[text(&rows(credits.iter().map(|(key, _)| key))?)]).await?;
        let (mut counted, mut totals): (HashMap<Key, Credit>, _) =
            (found.into_iter().map(stored).collect(), Additions::default());
        for (key, credit) in credits {
            // An event that is stored again, with another value, stays with the list that it was first credited to.
            let clicks = i64::from(key.2.is_empty() && !counted.contains_key(&key));
            let before = counted.entry(key).or_insert(Credit { conversions: 0, value: 0.0, ..credit.clone() });
            let (conversions, value) = (credit.conversions - before.conversions, credit.value - before.value);
            *totals.of(&before.scenario, before.shown) += Totals { impressions: 0, clicks, conversions, value };
            (before.conversions, before.value) = (credit.conversions, credit.value);
        }
        let sql = "INSERT INTO tastemaker_credits SELECT value->0->>0, value->0->>1, value->0->>2, CAST(value->0->>3 AS BIGINT), value->>1,
                   CAST(value->>2 AS BIGINT), CAST(value->>3 AS BIGINT), CAST(value->>4 AS DOUBLE PRECISION) FROM {rows} WHERE true
                   ON CONFLICT (user_id, item_id, kind, occasion) DO UPDATE SET conversions = excluded.conversions, revenue = excluded.revenue";
        let counted = rows(
            counted.iter().map(|(key, credit)| (key, &credit.scenario, credit.shown, credit.conversions, credit.value)),
        )?;
        self.execute(sql, &[text(&counted)]).await?;
        self.add_totals(totals).await
    }

    /// For each event, the list that it names, or else the latest that showed its user its item within the window.
    async fn sources(&mut self, events: &[Interaction], settings: &Settings) -> Result<Vec<Option<Source>>> {
        let mut earliest = HashMap::<&Id, Time>::default();
        for (event, time) in events.iter().filter_map(|event| Some((event, event.time?.plus(-settings.window)))) {
            earliest.entry(&event.user).and_modify(|earliest| *earliest = time.min(*earliest)).or_insert(time);
        }
        let sql = "SELECT user_id, list, shown_at, scenario, items FROM {rows} CROSS JOIN tastemaker_impressions
                   WHERE user_id = value->>0 AND shown_at >= CAST(value->>1 AS BIGINT) ORDER BY shown_at DESC, batch DESC, line DESC";
        let found: Vec<(String, i64, i64, String, String)> = self.all(sql, &[text(&rows(earliest)?)]).await?;
        let mut showings = HashMap::<(&str, &str), Vec<_>>::default();
        for (user, list, shown, scenario, items) in &found {
            items
                .split('\n')
                .for_each(|item| showings.entry((user, item)).or_default().push((*list, Time(*shown), scenario)));
        }
        let source = |event: &Interaction| match event.recommendation.as_deref().and_then(ListId::read) {
            Some(list) => Some(Source { list: list.number, shown: list.issued, scenario: list.scenario_name().into() }),
            None => {
                let (time, mut showings) =
                    (event.time?, showings.get(&(event.user.as_str(), event.item.as_str()))?.iter());
                let &(list, shown, scenario) = showings.find(|(_, shown, _)| time.follows(*shown))?;
                (time <= shown.plus(settings.window)).then(|| Source { list, shown, scenario: scenario.clone() })
            }
        };
        Ok(events.iter().map(source).collect())
    }
}

/// `None` for what shows no interest, such as a dismissal.
fn credit_of(event: &Interaction, Source { list, shown, scenario }: Source, kinds: &Kinds) -> Option<(Key, Credit)> {
    let kind = kinds.get(&event.kind).filter(|kind| kind.is_welcome())?;
    let key = |kind: &str, occasion| (event.user.to_string(), event.item.to_string(), kind.into(), occasion);
    let (conversions, value) = match event.value.unwrap_or(0.0) {
        _ if !kind.is_conversion(&event.kind) => {
            return Some((key("", list), Credit { scenario, shown, conversions: 0, value: 0.0 }));
        }
        value if event.is_return() => (0, -value.abs()),
        value => (1, value),
    };
    Some((key(&event.kind, event.time?.0), Credit { scenario, shown, conversions, value }))
}

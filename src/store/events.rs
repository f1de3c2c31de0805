//! Stores a request's interactions, and tells a new event from a repeat.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{
    Result,
    connection::{rows, text},
    rows::{INTERACTION_COLUMNS, InteractionRow},
    write::{Outcomes, Writing},
};
use crate::domain::{Change, Interaction, Time};

/// An undated event this close to an equal one is a retry. It outlasts a client's usual timeout of 30 seconds.
const RETRY_MILLISECONDS: i64 = 60_000;

#[derive(Clone, Copy, PartialEq)]
struct Amounts {
    quantity: Option<f64>,
    value: Option<f64>,
}

/// Stored events of one user, item and kind, by their time.
#[derive(Default)]
struct Occurrences(BTreeMap<i64, Amounts>);

impl Occurrences {
    /// Takes in the event and returns its time, unless it repeats a stored one.
    fn add(&mut self, event: &Interaction, now: i64) -> Option<i64> {
        let amounts = Amounts { quantity: event.quantity, value: event.value };
        let (earliest, latest) = span(event, now);
        if self.0.range(earliest..=latest).any(|(_, stored)| *stored == amounts) {
            return None;
        }
        // Two requests may come in one millisecond, and an undated event replaces nothing.
        let time = event.time.map(|time| time.0).or_else(|| (now..).find(|time| !self.0.contains_key(time)))?;
        self.0.insert(time, amounts);
        Some(time)
    }
}

/// The times at which the event may already be stored. Another replica's clock may run ahead of ours.
fn span(event: &Interaction, now: i64) -> (i64, i64) {
    event.time.map_or((now - RETRY_MILLISECONDS, now + RETRY_MILLISECONDS), |time| (time.0, time.0))
}

fn key(event: &Interaction) -> [&str; 3] {
    [event.user.as_str(), event.item.as_str(), &event.kind]
}

impl Writing<'_> {
    pub(super) async fn interact(&mut self, events: &[&Interaction]) -> Result<Outcomes> {
        let now = self.counter.now.0;
        let sql = format!(
            "SELECT {INTERACTION_COLUMNS} FROM {{rows}} CROSS JOIN tastemaker_interactions
             WHERE user_id = value->0->>0 AND item_id = value->0->>1 AND kind = value->0->>2
               AND happened_at BETWEEN CAST(value->1->>0 AS BIGINT) AND CAST(value->1->>1 AS BIGINT)"
        );
        let spans: HashSet<_> = events.iter().map(|event| (key(event), span(event, now))).collect();
        let found: Vec<InteractionRow<String>> = self.tx.all(&sql, &[text(&rows(spans)?)]).await?;
        let mut stored: HashMap<[&str; 3], Occurrences> = HashMap::default();
        for (user, item, kind, time, quantity, value) in &found {
            stored
                .entry([user, item, kind])
                .or_default()
                .0
                .insert(*time, Amounts { quantity: *quantity, value: *value });
        }
        let (mut outcomes, mut writes) = (Vec::new(), HashMap::default());
        for &event in events {
            let [user, item, kind] = key(event);
            let time = stored.entry(key(event)).or_default().add(event, now);
            writes.extend(time.map(|time| ((key(event), time), (user, item, kind, time, event.quantity, event.value))));
            outcomes.push(time.map(|time| Change::Interacted(Interaction { time: Some(Time(time)), ..event.clone() })));
        }
        let sql = format!(
            "INSERT INTO tastemaker_interactions ({INTERACTION_COLUMNS}, position)
             SELECT value->>0, value->>1, value->>2, CAST(value->>3 AS BIGINT),
                    CAST(value->>4 AS DOUBLE PRECISION), CAST(value->>5 AS DOUBLE PRECISION), $2 FROM {{rows}} WHERE true
             ON CONFLICT (user_id, item_id, kind, happened_at) DO UPDATE
             SET quantity = excluded.quantity, revenue = excluded.revenue, position = $2"
        );
        self.upsert(&sql, writes.into_values())?;
        Ok(outcomes)
    }
}

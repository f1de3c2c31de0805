//! Stores impressions in numbered batches, which the other replicas follow.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::totals::Additions;
use crate::{
    domain::{Id, Time},
    outcomes::{Impression, Participant},
    store::{
        Result, Store,
        connection::{Tx, int, rows, text},
        transaction::{ALL_TABLES, Purpose},
    },
};

/// Items that a user saw, and had not been reported for that list before.
#[derive(Debug, Clone)]
pub struct Shown {
    pub user: Id,
    pub time: Time,
    pub is_first_page: bool,
    pub items: Vec<Id>,
}

pub struct Batch {
    pub number: i64,
    /// For each impression that was given, what was new in it.
    pub shown: Vec<Option<Shown>>,
}

impl Store {
    /// A repeat changes nothing, and neither does a list that was issued before its user's deletion.
    pub async fn record(&self, impressions: &[&Impression], is_on_trial: impl Fn(&Id) -> bool + Sync) -> Result<Batch> {
        self.promptly(async {
            let mut tx = self.begin(Purpose::Write(ALL_TABLES)).await?;
            let number = tx.lock_outcomes().await?.batch + 1;
            let users: Vec<&Id> = impressions.iter().map(|impression| &impression.user).collect();
            let (owners, erased) = (tx.owners(users.clone()).await?, tx.erased_among(&users).await?);
            let erased: HashMap<&str, Time> = erased.iter().map(|(user, time)| (user.as_str(), Time(*time))).collect();
            let users: Vec<&Id> = users.into_iter().map(|user| owners.get(user).unwrap_or(user)).collect();
            let mut reported = tx.reported(users.iter().zip(impressions).map(|(&user, given)| (user, given.list.number)).collect()).await?;

            let (mut shown, mut lines, mut totals, mut participants) = (Vec::new(), Vec::new(), Additions::default(), Vec::new());
            for (user, Impression { user: given, list, time, items }) in users.into_iter().zip(impressions) {
                let earlier = reported.entry((user.clone(), list.number)).or_default();
                let (is_first_report, is_late) = (earlier.is_empty(), erased.get(given.as_str()).is_some_and(|&erased| list.issued <= erased));
                let items: Vec<Id> = items.iter().filter(|&item| !is_late && earlier.insert(item.clone())).cloned().collect();
                if items.is_empty() {
                    shown.push(None);
                    continue;
                }
                totals.of(list.scenario_name(), *time).impressions += i64::from(is_first_report);
                participants.extend(list.assignment.map(|assignment| Participant { user: user.clone(), assignment, since: *time }));
                let (is_first_page, ids) = (is_first_report && list.is_first_page, Vec::from_iter(items.iter().map(Id::as_str)));
                lines.push((lines.len(), user, list.number, time, list.scenario_name(), list.model, u8::from(is_first_page), ids.join("\n")));
                shown.push(Some(Shown { user: user.clone(), time: *time, is_first_page, items }));
            }
            let mut showings = BTreeMap::<&Id, u32>::new();
            let on_trial = shown.iter().flatten().flat_map(|shown| &shown.items).filter(|item| is_on_trial(item));
            on_trial.for_each(|item| *showings.entry(item).or_default() += 1);

            let insert = "INSERT INTO tastemaker_impressions SELECT $2, CAST(value->>0 AS BIGINT), value->>1, CAST(value->>2 AS BIGINT),
                          CAST(value->>3 AS BIGINT), value->>4, CAST(value->>5 AS BIGINT), CAST(value->>6 AS BIGINT), value->>7 FROM {rows}";
            let count = "INSERT INTO tastemaker_trials AS t SELECT value->>0, CAST(value->>1 AS BIGINT) FROM {rows} WHERE true
                         ON CONFLICT (item_id) DO UPDATE SET showings = t.showings + excluded.showings";
            let (lines, showings) = (rows(lines)?, rows(showings)?);
            let advance = "UPDATE tastemaker_outcomes SET batch = $1";
            tx.execute_together(&[(insert, &[text(&lines), int(number)]), (count, &[text(&showings)]), (advance, &[int(number)])]).await?;
            tx.enrol(&participants).await?;
            tx.add_totals(totals).await?;
            tx.commit().await.map(|()| Batch { number, shown })
        })
        .await
    }

    pub async fn last_batch(&self) -> Result<i64> {
        Ok(self.fetch("SELECT batch FROM tastemaker_outcomes", &[]).await?.pop().map_or(0, |(batch,)| batch))
    }

    /// About the newest `most` impressions of the batches after one and up to another, oldest first.
    pub async fn shown_in(&self, after: i64, last: i64, most: i64) -> Result<Vec<Shown>> {
        let sql =
            "SELECT user_id, shown_at, first_page, items FROM tastemaker_impressions WHERE batch > $1 AND batch <= $2
                   ORDER BY batch DESC, line DESC LIMIT $3";
        let found: Vec<(String, i64, i64, String)> = self.fetch(sql, &[int(after), int(last), int(most)]).await?;
        let shown = |(user, time, first_page, items): (String, i64, i64, String)| Shown {
            user: Id::trusted(&user),
            time: Time(time),
            is_first_page: first_page > 0,
            items: items.split('\n').map(Id::trusted).collect(),
        };
        Ok(found.into_iter().rev().map(shown).collect())
    }

    /// How often each item had been shown, as of the batch that it returns too.
    pub async fn showings(&self) -> Result<(i64, Vec<(Id, u32)>)> {
        let mut tx = self.begin(Purpose::Read).await?;
        let (batch,) = self.promptly(tx.one("SELECT batch FROM tastemaker_outcomes", &[])).await?;
        let found: Vec<(String, i64)> =
            crate::store::connection::patiently(tx.all("SELECT item_id, showings FROM tastemaker_trials", &[]))
                .await??;
        Ok((batch, found.iter().map(|(item, count)| (Id::trusted(item), *count as u32)).collect()))
    }
}

impl Tx {
    /// The items that are already stored for each of these lists.
    async fn reported(&mut self, lists: HashSet<(&Id, i64)>) -> Result<HashMap<(Id, i64), HashSet<Id>>> {
        let sql = "SELECT user_id, list, items FROM {rows} CROSS JOIN tastemaker_impressions
                   WHERE user_id = value->>0 AND list = CAST(value->>1 AS BIGINT)";
        let mut reported = HashMap::<_, HashSet<_>>::default();
        for (user, list, items) in self.all::<(String, i64, String)>(sql, &[text(&rows(lists)?)]).await? {
            reported.entry((Id::trusted(&user), list)).or_default().extend(items.split('\n').map(Id::trusted));
        }
        Ok(reported)
    }
}

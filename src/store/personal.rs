//! Reads all that is stored about one user, from one consistent view.

use super::{
    Result, Store,
    connection::{patiently, text},
    rows::{self, INTERACTION_COLUMNS},
    transaction::Purpose,
};
use crate::{
    domain::{Attributes, Edge, Id, Interaction, Rating, Time},
    outcomes::Participant,
};

#[derive(Debug, Default, PartialEq)]
pub struct PersonalData {
    /// Missing if there is no such user, though there may be impressions.
    pub attributes: Option<Attributes>,
    pub merged: Vec<Id>,
    pub ratings: Vec<Rating>,
    pub interactions: Vec<Interaction>,
    /// From the user, and to them.
    pub edges: Vec<Edge>,
    /// What was deleted, from which table, and when.
    pub removals: Vec<(String, String, Time)>,
    /// The scenario, the time, and the items with one a line.
    pub impressions: Vec<(String, Time, String)>,
    /// The item, whether it was a click, the scenario and when its list was shown.
    pub credits: Vec<(String, bool, String, Time)>,
    pub experiments: Vec<Participant>,
}

impl Store {
    pub async fn personal_data(&self, user: &Id) -> Result<PersonalData> {
        let (mut tx, key) = (self.begin(Purpose::Read).await?, [text(user.as_str())]);
        patiently(async {
            let attributes: Vec<(String,)> = tx.all("SELECT attributes FROM tastemaker_users WHERE id = $1", &key).await?;
            let sql = "SELECT user_id, item_id, rating, rated_at FROM tastemaker_ratings WHERE user_id = $1 ORDER BY item_id";
            let ratings = tx.all(sql, &key).await?;
            let sql = format!("SELECT {INTERACTION_COLUMNS} FROM tastemaker_interactions WHERE user_id = $1 ORDER BY happened_at, item_id, kind");
            let interactions = tx.all(&sql, &key).await?;
            let sql = "SELECT truster, trustee, weight FROM tastemaker_trust WHERE truster = $1 OR trustee = $1 ORDER BY truster, trustee";
            let edges = tx.all(sql, &key).await?;
            let sql = "SELECT other_id, removed_from, removed_at FROM tastemaker_removals WHERE user_id = $1 ORDER BY other_id, removed_from";
            let removals = tx.all(sql, &key).await?;
            let sql = "SELECT scenario, shown_at, items FROM tastemaker_impressions WHERE user_id = $1 ORDER BY batch, line";
            let impressions = tx.all(sql, &key).await?;
            let sql = "SELECT item_id, kind, scenario, shown_at FROM tastemaker_credits WHERE user_id = $1 ORDER BY shown_at, item_id";
            let credits: Vec<(String, String, String, i64)> = tx.all(sql, &key).await?;
            Ok(PersonalData {
                attributes: attributes.first().map(|(json,)| Attributes::trusted(json)),
                merged: tx.merged_into(user).await?,
                ratings: ratings.into_iter().map(rows::rating).collect(),
                interactions: interactions.into_iter().map(rows::interaction::<String>).collect(),
                edges: edges.into_iter().map(rows::edge).collect(),
                removals: removals.into_iter().map(|(other, from, time)| (other, from, Time(time))).collect(),
                impressions: impressions.into_iter().map(|(scenario, time, items)| (scenario, Time(time), items)).collect(),
                credits: credits.into_iter().map(|(item, kind, scenario, time)| (item, kind.is_empty(), scenario, Time(time))).collect(),
                experiments: tx.participants(Some(user)).await?,
            })
        })
        .await?
    }
}

//! How good the top ten are.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    dataset::ItemIx,
    domain::{Id, Rating, Time},
    engine::Engine,
    recommend::Request,
};

/// A held-out rating is relevant in the top 30% of the scale.
pub const RELEVANT: f32 = 3.8 - 1e-4;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ListScores {
    #[serde(rename = "ndcg@10")]
    pub ndcg: f64,
    #[serde(rename = "recall@10")]
    pub recall: f64,
    /// The share of the catalogue that is in anyone's top ten.
    pub coverage: f64,
}

/// Averages over the users who have a relevant rating in `held_out`. `None` if nobody has.
pub fn score_lists(
    engine: &Engine,
    held_out: &[Rating],
    top_ten: impl Fn(&Id) -> Vec<ItemIx> + Sync,
) -> Option<ListScores> {
    let mut relevant: BTreeMap<&Id, BTreeSet<&Id>> = BTreeMap::new();
    for rating in held_out.iter().filter(|rating| engine.state.scale.to_stars(rating.value) >= RELEVANT) {
        relevant.entry(&rating.user).or_default().insert(&rating.item);
    }
    let lists: Vec<_> = relevant.par_iter().map(|(user, _)| top_ten(user)).collect();
    let discount = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
    let (mut ndcg, mut recall) = (0.0, 0.0);
    for (list, wanted) in lists.iter().zip(relevant.values()) {
        let hits = (0..list.len()).filter(|&rank| wanted.contains(engine.state.item_id(list[rank])));
        ndcg += hits.clone().map(discount).sum::<f64>() / (0..wanted.len().min(10)).map(discount).sum::<f64>();
        recall += hits.count() as f64 / wanted.len() as f64;
    }
    let (users, listed) = (lists.len() as f64, lists.iter().flatten().collect::<BTreeSet<_>>().len());
    (users > 0.0).then(|| ListScores {
        ndcg: ndcg / users,
        recall: recall / users,
        coverage: listed as f64 / engine.state.counts().items.max(1) as f64,
    })
}

/// As a server would give it. The far future stands for now, so that a score does not depend on the day.
pub fn top_ten(engine: &Engine, user: &Id) -> Vec<ItemIx> {
    let list = engine.list(&Request::top(10, user, Time(i64::MAX)));
    list.into_iter().flat_map(|list| list.items).map(|listed| listed.item).collect()
}

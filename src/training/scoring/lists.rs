//! How good lists are.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Step;
use crate::{
    dataset::ItemIx,
    engine::Engine,
    recommend::{RankBy, Request},
    state::State,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct ListScores {
    #[serde(rename = "ndcg@10")]
    pub ndcg: f64,
    #[serde(rename = "recall@10")]
    pub recall: f64,
    /// Left out by the first format, as is the count.
    #[serde(rename = "recall@20")]
    pub recall_at_20: Option<f64>,
    /// Of the wanted items that their users had never had.
    #[serde(rename = "new_item_recall@10")]
    pub new_item_recall: Option<f64>,
    /// The share of the catalogue that is in anyone's top ten.
    pub coverage: f64,
    /// How many lists were scored.
    pub lists: Option<u64>,
}

/// One list against what its user wanted.
pub struct Marked {
    pub ndcg: f64,
    /// At 10 and at 20.
    pub recalls: [f64; 2],
    /// At 10, of the wanted items that the user had never had.
    pub new_item_recall: Option<f64>,
    top_ten: Vec<ItemIx>,
}

impl Marked {
    pub fn new(mut list: Vec<ItemIx>, step: &Step, state: &State) -> Self {
        let is_hit = |rank: &usize| step.wanted.binary_search(state.item_id(list[*rank])).is_ok();
        let hits = |length: usize| (0..length.min(list.len())).filter(is_hit);
        let discount = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
        let ndcg = hits(10).map(discount).sum::<f64>() / (0..step.wanted.len().min(10)).map(discount).sum::<f64>();
        let recalls = [10, 20].map(|length| hits(length).count() as f64 / step.wanted.len() as f64);
        list.truncate(10);
        let rows = state.person(Some(&step.user)).rows;
        let had =
            rows.events.iter().map(|event| event.item).chain(rows.ratings.iter().map(|entry| ItemIx(entry.other)));
        let wanted = HashSet::from_iter(step.wanted_in(state));
        let had: HashSet<ItemIx> = had.filter(|item| wanted.contains(item)).collect();
        let new_hits = list.iter().filter(|item| wanted.contains(item) && !had.contains(item)).count();
        let new_item_recall =
            (had.len() < step.wanted.len()).then(|| new_hits as f64 / (step.wanted.len() - had.len()) as f64);
        Self { ndcg, recalls, new_item_recall, top_ten: list }
    }

    /// The list that a server would give.
    pub fn served(engine: &Engine, step: &Step, rank_by: RankBy) -> Self {
        let list = engine.list(&Request { rank_by, ..step.request() });
        Self::new(list.into_iter().flat_map(|list| list.items).map(|listed| listed.item).collect(), step, &engine.state)
    }
}

impl ListScores {
    /// `None` if there are no lists.
    pub fn of<'a>(lists: impl ExactSizeIterator<Item = &'a Marked> + Clone, state: &State) -> Option<Self> {
        let mean = |of: fn(&Marked) -> f64| lists.clone().map(of).sum::<f64>() / lists.len() as f64;
        let listed: HashSet<_> = lists.clone().flat_map(|list| &list.top_ten).collect();
        let new: Vec<f64> = lists.clone().filter_map(|list| list.new_item_recall).collect();
        (lists.len() > 0).then(|| Self {
            new_item_recall: (!new.is_empty()).then(|| new.iter().sum::<f64>() / new.len() as f64),
            ndcg: mean(|list| list.ndcg),
            recall: mean(|list| list.recalls[0]),
            recall_at_20: Some(mean(|list| list.recalls[1])),
            coverage: listed.len() as f64 / state.counts().items.max(1) as f64,
            lists: Some(lists.len() as u64),
        })
    }
}

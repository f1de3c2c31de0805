//! Each user's most similar users, which MCA-BTD adds to those whom they trust.

use std::sync::Arc;

use super::RatingModel;
use crate::dataset::{Links, Register};

/// It has its own ids, so that a server can replace it apart from the rating models.
#[derive(Debug, Clone, Default)]
pub struct Circles {
    /// The log position of the rows that it was found in.
    pub position: i64,
    pub users: Register,
    pub similar: Arc<Links>,
}

impl Circles {
    /// Of freshly fitted models.
    pub(super) fn of(ratings: &RatingModel) -> Self {
        let tensor = ratings.members.iter().find_map(|member| member.tensor.as_ref());
        let similar = tensor.map(|tensor| tensor.context.similar.clone()).unwrap_or_default();
        let users = ratings.users.ids.iter().take(ratings.users.counts.len()).filter(|_| !similar.is_empty());
        Self { position: ratings.position, users: users.cloned().collect(), similar }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.similar.entries().iter().all(|link| (link.to as usize) < self.users.len() && link.weight.is_finite())
    }
}

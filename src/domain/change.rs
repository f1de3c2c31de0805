//! What a writer asks for, and what really changed as a result.

use serde::{Deserialize, Serialize};

use super::{Attributes, Digest, Edge, Entity, Id, Interaction, Patch, Rating, Time};

/// A request to change one row. It may turn out to change nothing.
#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Rate(Rating),
    Interact(Interaction),
    Trust(Edge),
    Describe {
        entity: Entity,
        id: Id,
        patch: Patch,
        replace: bool,
    },
    Unrate {
        user: Id,
        item: Id,
    },
    /// Removes the pair's interactions of every kind.
    Uninteract {
        user: Id,
        item: Id,
    },
    Untrust {
        truster: Id,
        trustee: Id,
    },
    /// Removes a user or an item with all their rows.
    Delete {
        entity: Entity,
        id: Id,
    },
    /// Creates a deleted user anew, on the word of a token that was issued after the deletion.
    Readmit {
        user: Id,
        issued: Time,
    },
    /// Moves one id's rows to another, which later writes then follow. It must be the last edit of its commit.
    Merge {
        from: Id,
        into: Id,
    },
}

/// One entry of the change log. It carries the row's new state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Rated(Rating),
    Interacted(Interaction),
    Trusted(Edge),
    Described {
        entity: Entity,
        id: Id,
        attributes: Attributes,
    },
    /// Creates a user or an item if it is new.
    Named {
        entity: Entity,
        id: Id,
    },
    Unrated {
        user: Id,
        item: Id,
    },
    Uninteracted {
        user: Id,
        item: Id,
    },
    Untrusted {
        truster: Id,
        trustee: Id,
    },
    ItemDeleted(Id),
    UserErased(Erasure),
    /// The rest of its commit is the rows that moved.
    Merged(Merge),
    Defined(Definition),
}

/// An id that now stands for another user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub from: Id,
    pub into: Id,
    /// What that user's variants are drawn by from now on, so that signing in does not change them.
    pub lot: Digest,
}

/// A scenario or an experiment, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub of: Defined,
    pub name: Id,
    /// Null once it is deleted.
    pub body: serde_json::Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Defined {
    Scenario,
    Experiment,
}

/// All that remains of a deleted user, so that a late retry or an old token does not bring them back.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Erasure {
    pub digest: Digest,
    pub time: Time,
    /// The log position of the deletion. Models trained before it must forget the user.
    pub position: i64,
}

/// What remains of a deleted rating, pair's interactions or item, so that no older event brings it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// `ratings`, `interactions` or `items`.
    pub from: String,
    /// Missing for an item.
    pub user: Option<Id>,
    pub item: Id,
    pub time: Time,
}

/// One match for both kinds of reference.
macro_rules! users_of {
    ($edit:expr) => {
        match $edit {
            Edit::Rate(Rating { user, .. })
            | Edit::Interact(Interaction { user, .. })
            | Edit::Describe { entity: Entity::User, id: user, .. }
            | Edit::Unrate { user, .. }
            | Edit::Uninteract { user, .. }
            | Edit::Readmit { user, .. }
            | Edit::Merge { into: user, .. } => [Some(user), None],
            Edit::Trust(Edge { truster, trustee, .. }) | Edit::Untrust { truster, trustee } => {
                [Some(truster), Some(trustee)]
            }
            Edit::Describe { .. } | Edit::Delete { .. } => [None, None],
        }
    };
}

impl Edit {
    /// The users whom this would create, and the time that it claims.
    pub fn creates(&self) -> ([Option<&Id>; 2], Option<Time>) {
        match self {
            Self::Rate(Rating { user, time, .. }) | Self::Interact(Interaction { user, time, .. }) => {
                ([Some(user), None], *time)
            }
            Self::Trust(edge) => ([Some(&edge.truster), Some(&edge.trustee)], None),
            Self::Describe { entity: Entity::User, id, .. } => ([Some(id), None], None),
            Self::Readmit { user, issued } => ([Some(user), None], Some(*issued)),
            Self::Merge { from, into } => ([Some(from), Some(into)], None),
            _ => ([None, None], None),
        }
    }

    /// The users whose rows it adds to or takes from.
    pub fn users(&self) -> impl Iterator<Item = &Id> {
        users_of!(self).into_iter().flatten()
    }

    pub fn users_mut(&mut self) -> impl Iterator<Item = &mut Id> {
        users_of!(self).into_iter().flatten()
    }
}

impl Change {
    pub fn into_rating(self) -> Option<Rating> {
        if let Self::Rated(rating) = self { Some(rating) } else { None }
    }

    /// Those of a commit's changes that tell of something new, and not of rows that a merge moved.
    pub fn news(commit: &[Self]) -> impl Iterator<Item = &Self> + Clone {
        commit.iter().take_while(|change| !matches!(change, Self::Merged(_)))
    }

    pub fn interaction(&self) -> Option<&Interaction> {
        if let Self::Interacted(interaction) = self { Some(interaction) } else { None }
    }

    pub fn rating(&self) -> Option<&Rating> {
        if let Self::Rated(rating) = self { Some(rating) } else { None }
    }

    /// The users whose rows this changes.
    pub fn users(&self) -> impl Iterator<Item = &Id> {
        let named = match self {
            Self::Rated(Rating { user, .. })
            | Self::Interacted(Interaction { user, .. })
            | Self::Unrated { user, .. }
            | Self::Uninteracted { user, .. }
            | Self::Named { entity: Entity::User, id: user }
            | Self::Described { entity: Entity::User, id: user, .. } => [Some(user), None],
            Self::Trusted(Edge { truster, trustee, .. }) | Self::Untrusted { truster, trustee } => {
                [Some(truster), Some(trustee)]
            }
            Self::Merged(Merge { from, into, .. }) => [Some(from), Some(into)],
            _ => [None, None],
        };
        named.into_iter().flatten()
    }
}

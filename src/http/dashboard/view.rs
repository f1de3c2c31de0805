//! The address of the Explore page.

use serde::{Deserialize, Serialize};

use super::EXPLORE;
use crate::{domain::Id, models::ModelName};

/// What is being looked at. An empty text is a field left blank.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub item: String,
    /// Words to look for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    pub model: ModelName,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub with: String,
    /// The list before a rating, to mark what changed.
    pub was: Vec<String>,
}

impl View {
    pub fn of_user(id: &Id) -> String {
        Self { user: id.to_string(), ..Self::default() }.address()
    }

    pub fn of_item(id: &Id) -> String {
        Self { item: id.to_string(), ..Self::default() }.address()
    }

    pub fn address(&self) -> String {
        format!("{EXPLORE}?{}", self.query())
    }

    pub fn query(&self) -> String {
        serde_html_form::to_string(self).unwrap_or_default()
    }
}

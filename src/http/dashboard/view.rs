//! The address of the Explore page.

use serde::{Deserialize, Serialize};

use super::EXPLORE;
use crate::{domain::Id, models::ModelName, state::State};

const INVISIBLE: [char; 4] = ['\u{200b}', '\u{200e}', '\u{200f}', '\u{feff}'];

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
    /// How many of the titles found come before this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<usize>,
}

impl View {
    /// Without the spaces that come along with a pasted id, unless the store has an id with just those.
    pub fn tidied(self, state: &State) -> Self {
        let tidy = |text: String, exists: &dyn Fn(&Id) -> bool| match exists(&Id::trusted(&text)) {
            true => text,
            false => text.trim_matches(|sign: char| sign.is_whitespace() || INVISIBLE.contains(&sign)).into(),
        };
        let is_item = &|id: &Id| state.find_item(id).is_some();
        let user = tidy(self.user, &|id| state.find_owner(id).is_some());
        Self { user, item: tidy(self.item, is_item), title: tidy(self.title, is_item), ..self }
    }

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

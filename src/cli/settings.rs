//! Gathers the settings from the defaults, a file, the environment and flags.

use std::path::Path;

use anyhow::{Context, bail};
use config::{Config, File, FileFormat, Source, ValueKind};
use serde::{Deserialize, Deserializer};

use crate::{
    domain::{KindSettings, Limits, Scale},
    http::{access, server},
    monitor, outcomes, service, store, training,
};

const DEFAULTS: &str = include_str!("../../config/default.toml");
const PREFIX: &str = "TASTEMAKER_";

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub database: store::Settings,
    pub server: server::Settings,
    pub access: access::Settings,
    pub ratings: Ratings,
    #[serde(default)]
    pub interactions: KindSettings,
    pub training: training::Settings,
    pub drift: monitor::Settings,
    pub outcomes: outcomes::Settings,
    pub limits: Limits,
    pub log: Log,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ratings {
    #[serde(deserialize_with = "scale")]
    pub scale: Option<Scale>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: String,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

fn scale<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Scale>, D::Error> {
    let text = String::deserialize(deserializer)?;
    (text != "auto").then(|| text.parse()).transpose().map_err(serde::de::Error::custom)
}

impl Settings {
    pub fn service(&self) -> service::Settings {
        let Self { training, interactions: kinds, drift, outcomes, limits, .. } = self.clone();
        service::Settings { training, kinds, drift, outcomes, limits, trains: self.server.role != server::Role::Serve }
    }

    /// The defaults with `key=value` overrides, whatever the environment holds.
    pub fn with<S: AsRef<str>>(overrides: &[S]) -> anyhow::Result<Self> {
        Ok(Self::load(None, [], overrides)?.0)
    }

    /// Also returns the variables that name no setting. They are no error, since Kubernetes injects some.
    pub fn load<S: AsRef<str>>(
        file: Option<&Path>,
        variables: impl IntoIterator<Item = (String, String)>,
        overrides: &[S],
    ) -> anyhow::Result<(Self, Vec<String>)> {
        let mut builder = Config::builder().add_source(File::from_str(DEFAULTS, FileFormat::Toml));
        let mut keys = Vec::new();
        leaves("", builder.build_cloned()?.collect()?, &mut keys);
        // A file can add kinds of interaction, but a list stays a list when it gives a single value.
        if let Some(file) = file {
            builder = builder.add_source(File::from(file).format(FileFormat::Toml));
            leaves("", builder.build_cloned()?.collect()?, &mut keys);
        }
        let mut assignments = Vec::new();
        let mut unknown = Vec::new();
        for (name, value) in variables {
            let Some(rest) = name.strip_prefix(PREFIX) else { continue };
            // Keys and secrets go by their short names, such as TASTEMAKER_ADMIN_KEY.
            let names = |key: &str| {
                [key, key.trim_prefix("access.")].iter().any(|key| key.replace('.', "_").eq_ignore_ascii_case(rest))
            };
            match keys.iter().map(|(key, _)| key).find(|key| names(key)).cloned().or_else(|| key_of_kind(rest)) {
                Some(key) => assignments.push((key, value)),
                None => unknown.push(name),
            }
        }
        for assignment in overrides {
            let Some((key, value)) = assignment.as_ref().split_once('=') else { bail!("--set takes key=value") };
            assignments.push((key.trim().to_owned(), value.to_owned()));
        }
        for (key, value) in assignments {
            builder = if keys.contains(&(key.clone(), true)) {
                // An empty key is likely a variable that failed to expand. It stays, to be refused as too short.
                let is_secret = key.ends_with("_key") || key.ends_with("_secret");
                let parts = value.split(',').map(str::trim).filter(|part| is_secret || !part.is_empty());
                builder.set_override(key, parts.collect::<Vec<_>>())?
            } else {
                builder.set_override(key, value)?
            };
        }
        Ok((
            builder.build()?.try_deserialize().context("a setting is wrong (config/default.toml lists them all)")?,
            unknown,
        ))
    }
}

/// The key that a variable such as `INTERACTIONS_LISTEN_WEIGHT` names. The defaults list no kinds, since the store has them.
fn key_of_kind(variable: &str) -> Option<String> {
    let variable = variable.to_lowercase();
    let (kind, field) = variable.strip_prefix("interactions_")?.rsplit_once('_')?;
    ["weight", "hides"].contains(&field).then(|| format!("interactions.{kind}.{field}"))
}

/// Lists each setting's dotted key, and whether it holds a list.
fn leaves(prefix: &str, table: config::Map<String, config::Value>, keys: &mut Vec<(String, bool)>) {
    for (name, value) in table {
        match value.kind {
            ValueKind::Table(inner) => leaves(&format!("{prefix}{name}."), inner, keys),
            kind => keys.push((format!("{prefix}{name}"), matches!(kind, ValueKind::Array(_)))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_beat_variables_which_beat_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[limits]\nid_bytes = 1\nfilters = 1\ncandidates = 1").unwrap();
        let variables =
            [("TASTEMAKER_LIMITS_FILTERS", "2"), ("TASTEMAKER_LIMITS_CANDIDATES", "2"), ("TASTEMAKER_PORT", "tcp://")];
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        let (Settings { limits, .. }, unknown) =
            Settings::load(Some(file.path()), variables, &["limits.candidates=3"]).unwrap();
        assert_eq!((limits.id_bytes, limits.filters, limits.candidates), (1, 2, 3));
        assert_eq!(unknown, ["TASTEMAKER_PORT"]);
    }

    #[test]
    fn commas_part_a_list_even_if_the_file_gave_one_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[access]\npublic_attributes = 'title'").unwrap();
        let loaded = Settings::load(Some(file.path()), [], &["access.public_attributes=year,genres"]);
        assert_eq!(loaded.unwrap().0.access.public_attributes, ["year", "genres"]);
    }

    #[test]
    fn an_unknown_key_is_named() {
        let error = Settings::with(&["limits.idbytes=3"]).unwrap_err();
        assert!(format!("{error:#}").contains("idbytes"), "{error:#}");
    }
}

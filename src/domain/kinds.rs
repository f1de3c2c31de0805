//! The kinds of interaction that a store knows, and the settings that change them.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use super::{Invalid, quoted};

/// The kind that order lines are, and that experiments aim at unless told otherwise.
pub const PURCHASE: &str = "purchase";

/// Far beyond any use, and small enough that sums of weights stay finite.
const HEAVIEST: f32 = 1000.0;

/// What one kind of interaction means for lists.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    /// A liked rating weighs 1. Below zero pushes similar items down.
    #[serde(deserialize_with = "weight")]
    pub weight: f32,
    pub hides: Hides,
}

/// Whether an interaction takes its item out of that user's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hides {
    Never,
    Always,
    /// Unless this store's users often come back to an item.
    Auto,
}

impl Hides {
    pub const ALL: [Self; 3] = [Self::Never, Self::Always, Self::Auto];

    fn name(self) -> &'static str {
        ["false", "true", "auto"][self as usize]
    }
}

impl Serialize for Hides {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == Self::Auto {
            self.name().serialize(serializer)
        } else {
            (*self == Self::Always).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Hides {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = serde_json::Value::deserialize(deserializer)?;
        let hides = super::boolean(&given).map(|hides| if hides { Self::Always } else { Self::Never });
        let refusal = || serde::de::Error::custom(format!("hides must be true, false or \"auto\", not {given}"));
        hides.or((given == Self::Auto.name()).then_some(Self::Auto)).ok_or_else(refusal)
    }
}

impl Kind {
    /// Also what a new kind means, until a setting says otherwise.
    pub const VIEW: Self = Self { weight: 0.3, hides: Hides::Never };

    /// What a return of this kind means: it counts against the item, as a dismissal does.
    pub fn returned(self) -> Self {
        Self { weight: -0.25, ..self }
    }

    /// Whether it is what a list hopes for, such as a purchase. Any other welcome kind is a click.
    pub fn is_conversion(self, name: &str) -> bool {
        name == PURCHASE || self.weight >= 1.0
    }

    /// Whether it shows interest in the item.
    pub fn is_welcome(self) -> bool {
        self.weight > 0.0
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "weight = {}, hides = {}", self.weight, self.hides.name())
    }
}

fn weight<'de, D: Deserializer<'de>, T: From<f32>>(deserializer: D) -> Result<T, D::Error> {
    let weight = f32::deserialize(deserializer)?;
    let refusal =
        || serde::de::Error::custom(format!("weight {weight} is not a number from -{HEAVIEST} to {HEAVIEST}"));
    (weight.abs() <= HEAVIEST).ok_or_else(refusal).map(|()| weight.into())
}

/// Only what the user has given, by the kind's name.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct KindSettings(BTreeMap<SmolStr, KindSetting>);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct KindSetting {
    #[serde(default, deserialize_with = "weight")]
    weight: Option<f32>,
    hides: Option<Hides>,
}

impl KindSettings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Kinds(BTreeMap<SmolStr, Kind>);

impl Default for Kinds {
    /// Those that a new store has.
    fn default() -> Self {
        Self(BTreeMap::from([
            ("view".into(), Kind::VIEW),
            (PURCHASE.into(), Kind { weight: 1.0, hides: Hides::Auto }),
            ("dismiss".into(), Kind { weight: -0.25, hides: Hides::Always }),
        ]))
    }
}

impl Extend<(SmolStr, Kind)> for Kinds {
    fn extend<T: IntoIterator<Item = (SmolStr, Kind)>>(&mut self, kinds: T) {
        self.0.extend(kinds);
    }
}

impl Kinds {
    pub fn get(&self, name: &str) -> Option<Kind> {
        self.0.get(name).copied()
    }

    /// The names of those that show interest.
    pub fn welcome(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, kind)| kind.is_welcome()).map(|(name, _)| name.as_str())
    }

    fn spelling(&self, name: &str) -> Option<&SmolStr> {
        let exact = self.0.get_key_value(name).map(|(known, _)| known);
        exact.or_else(|| self.0.keys().find(|known| known.eq_ignore_ascii_case(name)))
    }

    /// The kind's name as the store spells it.
    pub fn check(&self, name: &str) -> Result<SmolStr, Invalid> {
        self.spelling(name).cloned().ok_or_else(|| {
            let known = self.0.keys().map(SmolStr::as_str).collect::<Vec<_>>().join(", ");
            let message = format!("kind {} is not one of {known}; an [interactions] setting adds one", quoted(name));
            Invalid::new("unknown_kind", message)
        })
    }

    /// The kind of this name in any case, which is added if it is new.
    pub fn meet(&mut self, name: &str) -> &mut Kind {
        let name = self.spelling(name).cloned().unwrap_or_else(|| name.to_ascii_lowercase().into());
        self.0.entry(name).or_insert(Kind::VIEW)
    }

    /// Makes sure that stored rows of exactly this kind count.
    pub fn include(&mut self, name: &SmolStr) {
        self.0.entry(name.clone()).or_insert(Kind::VIEW);
    }

    /// Takes on another store's kinds, but for those that this one has given a meaning of its own.
    pub fn adopt(&mut self, other: &Self) {
        let built_in = Self::default();
        let adopted: Vec<_> =
            other.changed_from(self).filter(|(name, _)| self.get(name) == built_in.get(name)).collect();
        self.extend(adopted);
    }

    pub fn apply(&mut self, settings: &KindSettings) {
        for (name, setting) in &settings.0 {
            let kind = self.meet(name);
            *kind = Kind { weight: setting.weight.unwrap_or(kind.weight), hides: setting.hides.unwrap_or(kind.hides) };
        }
    }

    /// Those that are new or different.
    pub fn changed_from(&self, earlier: &Self) -> impl Iterator<Item = (SmolStr, Kind)> {
        self.0.iter().filter(|&(name, &kind)| earlier.get(name) != Some(kind)).map(|(name, &kind)| (name.clone(), kind))
    }
}

//! What an operator has decided about lists: scenarios, and the experiments within them.

mod experiment;
mod layers;
mod parameters;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use experiment::{Design, Ending, Experiment, Variant};
pub use layers::{Asker, Steered};
pub(crate) use parameters::with_parameters;
pub use parameters::{Boosting, Campaigns, Parameters, Pinning, Wanted, each, length};

use crate::{
    domain::{Defined, Definition, Id, Invalid, Time, quoted},
    outcomes::Progress,
};

/// Each change is worked out as the definitions to store, under the store's lock.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Steering {
    pub scenarios: BTreeMap<Id, Parameters>,
    pub experiments: BTreeMap<Id, Experiment>,
}

type Definitions = Result<Vec<Definition>, Invalid>;

fn missing(what: &str, name: &Id) -> Invalid {
    Invalid::new("not_found", format!("there is no {what} {}", quoted(name.as_str())))
}

fn conflict(message: String) -> Invalid {
    Invalid::new("conflict", message)
}

fn definition(of: Defined, name: &Id, body: impl Serialize) -> Definition {
    Definition { of, name: name.clone(), body: serde_json::to_value(body).unwrap_or_default() }
}

impl Steering {
    pub fn new(definitions: &[Definition]) -> Self {
        let mut steering = Self::default();
        for definition in definitions {
            if let Err(error) = steering.define(definition) {
                tracing::error!("passing over {error}");
            }
        }
        steering
    }

    pub fn define(&mut self, Definition { of, name, body }: &Definition) -> Result<(), Invalid> {
        fn set<T: for<'de> Deserialize<'de>>(
            all: &mut BTreeMap<Id, T>,
            name: &Id,
            body: &serde_json::Value,
        ) -> serde_json::Result<()> {
            all.remove(name);
            all.extend(Option::<T>::deserialize(body)?.map(|defined| (name.clone(), defined)));
            Ok(())
        }
        let defined = match of {
            Defined::Scenario => set(&mut self.scenarios, name, body),
            Defined::Experiment => set(&mut self.experiments, name, body),
        };
        defined.map_err(|error| {
            Invalid::new("invalid_definition", format!("the definition of {}: {error}", quoted(name.as_str())))
        })
    }

    pub fn scenario(&self, name: &Id) -> Result<&Parameters, Invalid> {
        self.scenarios.get(name).ok_or_else(|| missing("scenario", name))
    }

    pub fn experiment(&self, name: &Id) -> Result<&Experiment, Invalid> {
        self.experiments.get(name).ok_or_else(|| missing("experiment", name))
    }

    pub fn running(&self) -> impl Iterator<Item = (&Id, &Experiment)> {
        self.experiments.iter().filter(|(_, experiment)| experiment.ending.is_none())
    }

    pub fn running_in(&self, scenario: &Id) -> Option<(&Id, &Experiment)> {
        self.running().find(|(_, experiment)| experiment.design.scenario == *scenario)
    }

    fn check_idle(&self, scenario: &Id) -> Result<(), Invalid> {
        self.running_in(scenario).map_or(Ok(()), |(name, _)| {
            Err(conflict(format!("experiment {} is running in this scenario: stop it first", quoted(name.as_str()))))
        })
    }

    pub fn put_scenario(&self, name: &Id, parameters: &Parameters) -> Definitions {
        let is_news = self.scenarios.get(name) != Some(parameters);
        Ok(Vec::from_iter(is_news.then(|| definition(Defined::Scenario, name, parameters))))
    }

    pub fn delete_scenario(&self, name: &Id) -> Definitions {
        self.scenario(name)?;
        self.check_idle(name).map(|()| vec![definition(Defined::Scenario, name, ())])
    }

    /// Starting the same design again changes nothing. Another would mix two sets of users.
    pub fn start(&self, name: &Id, design: &Design) -> Definitions {
        match self.experiments.get(name) {
            Some(existing) if existing.design == *design => return Ok(Vec::new()),
            Some(_) => {
                return Err(conflict(format!(
                    "experiment {} cannot be changed: delete it, or take a new name",
                    quoted(name.as_str())
                )));
            }
            None => {}
        }
        self.scenario(&design.scenario).map_err(|error| Invalid::new("invalid_experiment", error.message))?;
        self.check_idle(&design.scenario)?;
        // JSON holds this many bits exactly in any reader.
        let experiment = Experiment {
            design: design.clone(),
            run: rand::random_range(0..1 << 53),
            started: Time::now(),
            ending: None,
        };
        Ok(vec![definition(Defined::Experiment, name, experiment)])
    }

    /// An adopted variant's parameters go into the scenario. A stopped experiment may still adopt one, once.
    pub fn stop(&self, name: &Id, progress: &Progress, adopt: Option<&str>) -> Definitions {
        let (before, mut definitions) = (self.experiment(name)?, Vec::new());
        let mut ending = before.ending.clone().unwrap_or_else(|| Ending { adopted: None, progress: progress.clone() });
        if let Some(adopt) = adopt.filter(|&adopt| ending.adopted.as_deref() != Some(adopt)) {
            let (Design { scenario, variants, .. }, names) =
                (&before.design, before.design.variants.iter().map(|variant| quoted(&variant.name)));
            let unknown = || format!("adopt: {} is not one of {}", quoted(adopt), Vec::from_iter(names).join(", "));
            let variant = variants
                .iter()
                .find(|variant| variant.name == adopt)
                .ok_or_else(|| Invalid::new("invalid_experiment", unknown()))?;
            if let Some(adopted) = ending.adopted.replace(adopt.into()) {
                return Err(conflict(format!("variant {} has been adopted already", quoted(&adopted))));
            }
            before.ending.iter().try_for_each(|_| self.check_idle(scenario))?;
            definitions.extend(
                self.put_scenario(scenario, &variant.parameters.clone().over(self.scenario(scenario)?.clone()))?,
            );
        }
        let after = Experiment { ending: Some(ending), ..before.clone() };
        definitions.extend((after != *before).then(|| definition(Defined::Experiment, name, after)));
        Ok(definitions)
    }

    pub fn delete_experiment(&self, name: &Id) -> Definitions {
        self.experiment(name).map(|_| vec![definition(Defined::Experiment, name, ())])
    }
}

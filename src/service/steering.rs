//! Changes scenarios and experiments, and reads how an experiment stands.

use std::time::{Duration, Instant};

use super::{Service, locked};
use crate::{
    domain::{Definition, Id, Invalid},
    outcomes::Progress,
    steering::{Design, Experiment, Parameters, Steering},
    store::Result,
};

/// Counts that took longer than this to read are used again, for so many times as long as they took.
const SLOW_COUNT: Duration = Duration::from_secs(1);
const REUSE: u32 = 10;

/// By run, each with when it expires.
pub(super) type SlowCounts = foldhash::HashMap<i64, (Instant, Progress)>;

impl Service {
    /// Returns once this process's answers reflect the change.
    pub async fn steer(&self, decide: impl FnOnce(&Steering) -> Result<Vec<Definition>, Invalid> + Send) -> Result<()> {
        self.store.steer(decide).await?;
        self.until_served(self.ask_follower()).await
    }

    fn check_stored(&self, parameters: &Parameters) -> Result<(), Invalid> {
        let engine = &self.read().engine;
        let request = parameters.check_stored(&engine.state, &self.settings.limits)?;
        let counts = engine.state.counts();
        // A store without rows cannot yet say what it will be able to answer.
        if counts.ratings + counts.interactions > 0 {
            engine.recommender().check(&request)?;
        }
        Ok(())
    }

    pub async fn put_scenario(&self, name: &Id, parameters: &Parameters) -> Result<()> {
        self.check_stored(parameters)?;
        self.steer(|steering| steering.put_scenario(name, parameters)).await
    }

    pub async fn start_experiment(&self, name: &Id, mut design: Design) -> Result<()> {
        design.check(&self.settings.limits)?;
        design.goal = { self.read().engine.state.kinds.check(&design.goal) }.map_err(|error| error.at("goal"))?.into();
        for variant in &design.variants {
            self.check_stored(&variant.parameters)
                .map_err(|error| error.at(format_args!("variant {:?}", variant.name)))?;
        }
        self.steer(|steering| steering.start(name, &design)).await
    }

    pub async fn stop_experiment(&self, name: &Id, adopt: Option<&str>) -> Result<()> {
        // It may have been started on another replica a moment ago.
        self.until_served(self.ask_follower()).await?;
        let experiment = self.read().engine.steering.experiment(name)?.clone();
        locked(&self.slow_counts).remove(&experiment.run);
        let progress = self.progress(&experiment).await?;
        let replaced = || Invalid::new("conflict", "the experiment was replaced meanwhile");
        self.steer(|steering| {
            (steering.experiment(name)?.run == experiment.run).ok_or_else(replaced)?;
            steering.stop(name, &progress, adopt)
        })
        .await
    }

    pub async fn progress(&self, experiment: &Experiment) -> Result<Progress> {
        if let Some(ending) = &experiment.ending {
            return Ok(ending.progress.clone());
        }
        let started = Instant::now();
        locked(&self.slow_counts).retain(|_, (expires, _)| *expires > started);
        if let Some((_, progress)) = locked(&self.slow_counts).get(&experiment.run) {
            return Ok(progress.clone());
        }
        self.recorder.flush().await?;
        let started = Instant::now();
        let progress = self.store.progress(experiment).await?;
        if started.elapsed() > SLOW_COUNT {
            locked(&self.slow_counts).insert(experiment.run, (started + REUSE * started.elapsed(), progress.clone()));
        }
        Ok(progress)
    }
}

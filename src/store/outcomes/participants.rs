//! Who takes part in each experiment. What they went on to do is read off their interactions, so retries, imports, merges
//! and deletions need no bookkeeping of their own.

use crate::{
    domain::{Digest, Id, Time, six_decimals},
    outcomes::{Arm, Assignment, Participant, Progress, Stage},
    steering::Experiment,
    store::{
        Result, Store,
        connection::{Tx, int, patiently, rows, text},
        transaction::Purpose,
    },
};

/// Of an experiment's time so far.
const STAGES: i64 = 40;
/// Participants stored in one statement.
const BATCH: usize = 50_000;

impl Tx {
    /// Returns how many were new.
    pub(super) async fn enrol(&mut self, participants: &[Participant]) -> Result<u64> {
        let sql = "INSERT INTO tastemaker_participants SELECT CAST(value->>0 AS BIGINT), value->>1, CAST(value->>2 AS BIGINT),
                   CAST(value->>3 AS BIGINT) FROM {rows} WHERE true ON CONFLICT DO NOTHING";
        let mut new = 0;
        for batch in participants.chunks(BATCH) {
            let batch = rows(
                batch
                    .iter()
                    .map(|Participant { user, assignment, since }| (assignment.run, user, assignment.variant, since)),
            )?;
            new += self.execute(sql, &[text(&batch)]).await?;
        }
        Ok(new)
    }

    /// One user's places in experiments, or everyone's.
    pub(in crate::store) async fn participants(&mut self, user: Option<&Id>) -> Result<Vec<Participant>> {
        let whose = if user.is_some() { "user_id = $1" } else { "$1 = ''" };
        let sql = format!(
            "SELECT run, user_id, variant, first_at FROM tastemaker_participants WHERE {whose} ORDER BY run, user_id"
        );
        let participant = |(run, user, variant, since): (i64, String, i64, i64)| Participant {
            user: Id::trusted(&user),
            assignment: Assignment { run, variant: variant as u8 },
            since: Time(since),
        };
        Ok(self.all(&sql, &[text(user.map_or("", Id::as_str))]).await?.into_iter().map(participant).collect())
    }

    /// A visitor who is in an experiment keeps their variants on signing in, unless their account is in one already.
    pub(in crate::store) async fn lot_after_merge(&mut self, from: &Id, into: &Id) -> Result<Digest> {
        let leads = self.participants(Some(into)).await?.is_empty() && !self.participants(Some(from)).await?.is_empty();
        let (user, sql) =
            (if leads { from } else { into }, "SELECT lot FROM tastemaker_merges WHERE user_id = $1 LIMIT 1");
        Ok(self.all(sql, &[text(user.as_str())]).await?.pop().map_or_else(|| user.digest(), |(lot,)| Digest(lot)))
    }
}

impl Store {
    /// Up to now. It reads every participant's interactions.
    pub async fn progress(&self, experiment: &Experiment) -> Result<Progress> {
        // As in `Time::follows`, a time in whole seconds stands for all of that second.
        let sql = "SELECT variant, (first_at - $3) / $4, (converted_at - $3) / $4, count(*), sum(revenue) FROM
                     (SELECT variant, first_at, min(CASE WHEN coalesce(quantity, 0) >= 0 THEN happened_at END) AS converted_at,
                             sum(CASE WHEN quantity < 0 THEN -abs(revenue) ELSE revenue END) AS revenue
                      FROM tastemaker_participants p LEFT JOIN tastemaker_interactions e ON e.user_id = p.user_id AND kind = $2
                       AND (happened_at >= first_at OR happened_at = first_at - first_at % 1000)
                      WHERE run = $1 GROUP BY p.user_id, variant, first_at) users
                   GROUP BY 1, 2, 3";
        let (start, now) = (experiment.started, Time::now());
        let step = (now.0 - start.0).max(0) / STAGES + 1;
        let mut tx = self.begin(Purpose::Read).await?;
        let args = [int(experiment.run), text(&experiment.design.goal), int(start.0), int(step)];
        // A variant, the stages in which some users joined and converted, how many they are, and their revenue.
        type Group = (i64, i64, Option<i64>, i64, Option<f64>);
        let groups: Vec<Group> = patiently(tx.all(sql, &args)).await??;
        let stage = |number: i64| {
            let mut arms = vec![Arm::default(); experiment.design.variants.len()];
            let is_by_then = |stage: i64| stage.min(STAGES - 1) <= number;
            for &(variant, _, converted, users, value) in groups.iter().filter(|group| is_by_then(group.1)) {
                let Some(arm) = arms.get_mut(variant as usize) else { continue };
                arm.users += users as u64;
                arm.converted += if converted.is_some_and(is_by_then) { users as u64 } else { 0 };
                arm.value = six_decimals(arm.value + value.filter(|_| converted.is_none_or(is_by_then)).unwrap_or(0.0));
            }
            Stage { time: now.min(Time(start.0 + (number + 1) * step)), arms }
        };
        Ok(Progress((0..STAGES).map(stage).collect()))
    }
}

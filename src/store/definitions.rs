//! Stores scenarios and experiments. Their changes go through the log, as those of rows do.

use super::{
    Result, Store,
    connection::{Tx, text},
    transaction::{ALL_TABLES, Purpose},
};
use crate::{
    domain::{Change, Defined, Definition, Id, Invalid},
    steering::Steering,
};

fn word(of: Defined) -> &'static str {
    if of == Defined::Scenario { "scenario" } else { "experiment" }
}

impl Tx {
    pub(super) async fn definitions(&mut self) -> Result<Vec<Definition>> {
        let sql = "SELECT defines, name, body FROM tastemaker_definitions ORDER BY defines DESC, name";
        let read = |(of, name, body): (String, String, String)| {
            Ok(Definition {
                of: serde_json::from_value(of.into())?,
                name: Id::trusted(&name),
                body: serde_json::from_str(&body)?,
            })
        };
        self.all(sql, &[]).await?.into_iter().map(read).collect()
    }

    /// The caller holds the counter.
    pub(super) async fn define(&mut self, Definition { of, name, body }: &Definition) -> Result<()> {
        let json = body.to_string();
        let args = [text(word(*of)), text(name.as_str()), text(&json)];
        self.execute("DELETE FROM tastemaker_definitions WHERE defines = $1 AND name = $2", &args[..2]).await?;
        if !body.is_null() {
            self.execute("INSERT INTO tastemaker_definitions VALUES ($1, $2, $3)", &args).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Stores what `decide` makes of the present definitions, while nobody else can change them.
    pub async fn steer(&self, decide: impl FnOnce(&Steering) -> Result<Vec<Definition>, Invalid> + Send) -> Result<()> {
        self.promptly(async {
            let mut tx = self.begin(Purpose::Write(ALL_TABLES)).await?;
            let counter = tx.lock_counter().await?;
            let definitions = decide(&Steering::new(&tx.definitions().await?))?;
            if definitions.is_empty() {
                return Ok(());
            }
            for definition in &definitions {
                tx.define(definition).await?;
            }
            let changes: Vec<_> = definitions.into_iter().map(Change::Defined).collect();
            self.append(&mut tx, &counter, 0, Some(&changes), &[]).await?;
            tx.commit().await
        })
        .await
    }
}

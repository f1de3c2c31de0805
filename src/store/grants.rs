//! Closes the tables to the roles that Postgres hands every new table to, such as a REST layer's anonymous one.

use super::{
    Result, Store,
    connection::{Pool, Tx},
    transaction::Purpose,
};

/// A statement for each such grant. Grantee 0 is PUBLIC. Most tables have no grants, and so are spared the costlier tests.
const REVOCATIONS: &str = "
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', t.oid::regclass,
                           CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END)
    FROM pg_class t, aclexplode(t.relacl) held
    WHERE t.relacl IS NOT NULL AND starts_with(t.relname, 'tastemaker_') AND t.relkind = 'r' AND pg_table_is_visible(t.oid)
      AND pg_has_role(t.relowner, 'USAGE') AND held.grantor = t.relowner AND held.grantee <> t.relowner
      AND (held.grantee = 0 OR held.grantee IN
           (SELECT usual.grantee FROM pg_default_acl d, aclexplode(d.defaclacl) usual
            WHERE d.defaclobjtype = 'r' AND d.defaclnamespace IN (0, t.relnamespace)))";

impl Tx {
    /// The caller holds the schema's lock, since two changes to one table's grants would collide.
    pub(super) async fn revoke_default_grants(&mut self) -> Result<()> {
        if self.is_postgres() {
            for (sql,) in self.all::<(String,)>(REVOCATIONS, &[]).await? {
                self.execute(&sql, &[]).await?;
                tracing::info!("closed a table: {sql}");
            }
        }
        Ok(())
    }
}

impl Store {
    /// A restore creates the tables anew, and with them the grants, so once is not enough.
    pub async fn revoke_default_grants(&self) -> Result<()> {
        if matches!(self.pool, Pool::Sqlite(_)) || self.fetch::<(String,)>(REVOCATIONS, &[]).await?.is_empty() {
            return Ok(());
        }
        self.promptly(async {
            let mut tx = self.begin(Purpose::Bulk).await?;
            tx.lock_schema().await?;
            tx.revoke_default_grants().await?;
            tx.commit().await
        })
        .await
    }
}

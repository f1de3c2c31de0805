//! What a file's reader needs to know of the stored attributes. It is read off the rows, so it cannot fall out of step.

use super::{
    Result, Store,
    connection::{int, patiently, text},
    transaction::Purpose,
    write::table,
};
use crate::{
    domain::{AttributeType, AttributeTypes, Attributes, Entity, Id},
    formats::Products,
};

/// How many of an attribute's values decide its type.
const SAMPLE: i64 = 200;
/// Items read in one statement.
const PAGE: i64 = 10_000;

impl Store {
    pub async fn products(&self) -> Result<Products> {
        let (mut products, mut after) = (Products::default(), String::new());
        loop {
            let sql = "SELECT id, attributes FROM tastemaker_items WHERE id > $1 ORDER BY id LIMIT $2";
            let mut page: Vec<(String, String)> = self.fetch(sql, &[text(&after), int(PAGE)]).await?;
            page.iter().for_each(|(id, json)| products.add(&Id::trusted(id), &Attributes::trusted(json).to_map()));
            let Some((last, _)) = page.pop() else { return Ok(products) };
            after = last;
        }
    }

    /// Leaves out the names that no user or item has.
    pub async fn attribute_types(&self, entity: Entity, names: &[String]) -> Result<AttributeTypes> {
        let mut types = AttributeTypes::new();
        if names.is_empty() {
            return Ok(types);
        }
        let mut tx = self.begin(Purpose::Read).await?;
        let find = if tx.is_postgres() { "strpos" } else { "instr" };
        let sql =
            format!("SELECT attributes FROM {} WHERE {find}(attributes, $1) > 0 ORDER BY id LIMIT $2", table(entity));
        for name in names {
            let key = serde_json::to_string(name)? + ":";
            let rows: Vec<(String,)> = patiently(tx.all(&sql, &[text(&key), int(SAMPLE)])).await??;
            let values: Vec<_> =
                rows.iter().filter_map(|(json,)| Attributes::trusted(json).to_map().remove(name)).collect();
            types.extend(AttributeType::of_most(values.iter()).map(|found| (name.clone(), found)));
        }
        Ok(types)
    }
}

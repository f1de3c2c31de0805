//! Finds the product that an order line means. Shopify's products go by handle, but its orders name only SKUs and titles.

use foldhash::HashMap;

use crate::domain::{AttributeMap, Id, TITLE, values_of};

pub(super) const VARIANT_SKU: &str = "Variant SKU";

/// By SKU and by title. A text that two products share finds neither.
#[derive(Debug, Default)]
pub struct Products([HashMap<String, Option<Id>>; 2]);

impl Products {
    pub fn add(&mut self, item: &Id, attributes: &AttributeMap) {
        for (products, name) in self.0.iter_mut().zip([VARIANT_SKU, TITLE]) {
            for text in attributes.get(name).into_iter().flat_map(values_of).filter_map(|value| value.as_str()) {
                // Shopify writes an apostrophe before a SKU of digits, for spreadsheets.
                let product = products.entry(text.trim_prefix('\'').into()).or_insert_with(|| Some(item.clone()));
                product.take_if(|product| product != item);
            }
        }
    }

    /// A line's text is the product's title, and then perhaps ` - ` and the variant's.
    pub(super) fn find(&self, sku: &str, line: &str) -> Option<&Id> {
        let [by_sku, by_title] = &self.0;
        let titled = || by_title.get(line).or_else(|| by_title.get(line.rsplit_once(" - ")?.0));
        by_sku.get(sku.trim_prefix('\'')).or_else(titled)?.as_ref()
    }
}

//! Request bodies: strict as JSON, and as forgiving as files are as CSV.

use serde_json::json;
use tastemaker::{
    cli::Settings,
    domain::{Edit, Invalid, Kinds, Scale, Time},
    formats::{
        Content::{self, Interactions, Items, Ratings, Trust},
        Format::{self, Csv, Json, JsonLines},
        Rules, Table, read_upload,
    },
};

use crate::commands::{assert_says, rate};

fn upload(format: Format, content: Content, body: &str) -> Result<Vec<Edit>, Invalid> {
    let settings = Settings::with(&["limits.batch_rows=3", "limits.line_bytes=200"]).unwrap();
    let (kinds, products) = (&Kinds::default(), &Default::default());
    let rules = Rules { limits: &settings.limits, kinds, products, scale: Scale::STARS, now: Time::now() };
    read_upload(&Table::upload(body.as_bytes(), format, content, rules.limits)?, &rules)
}

#[test]
fn every_format_gives_one_edit_for_each_row() {
    let one = r#"{"user": 7, "item": "x", "rating": 4.5, "timestamp": null}"#;
    let two = r#"{"timestamp": "1970-01-02", "rating": 1, "item": "'=y", "user": "007"}"#;
    let expected = vec![rate("7", "x", 4.5, None), rate("007", "'=y", 1.0, Some(86_400_000))];
    assert_eq!(upload(Json, Ratings, one).unwrap(), expected[..1]);
    for (format, body) in [
        (Json, format!("\u{feff} [{one},\n{two}]")),
        (JsonLines, format!("{one}\r\n\r\n{two}")),
        (Csv, "User;Product;Stars;Date\n7;x;4,5;\n007;''=y;1;02.01.1970".into()),
    ] {
        assert_eq!(upload(format, Ratings, &body).unwrap(), expected, "{body}");
    }
}

#[test]
fn a_bad_body_gets_a_stable_code_and_names_its_cause() {
    let good = r#"{"user": "a", "item": "x", "rating": 4}"#;
    let changed = |from, to| good.replace(from, to);
    for (content, body, code, part) in [
        (
            Ratings,
            format!("[{good},{good},{}]", changed("4", "7")),
            "rating_out_of_scale",
            "row 3: rating 7 is outside the scale 1..5",
        ),
        (Ratings, format!("[{good},{good},{good},{good}]"), "limit_exceeded", "batch_rows"),
        (Ratings, changed("x", &"x".repeat(200)), "limit_exceeded", "line_bytes"),
        (Ratings, changed("user", "user_id"), "unknown_field", "\"user_id\""),
        (Ratings, changed("item", "user"), "invalid_json", "\"user\" comes twice"),
        (Ratings, changed(", \"rating\": 4", ""), "missing_field", "\"rating\""),
        (Ratings, changed("4", "null"), "invalid_rating", "\"null\""),
        (Ratings, changed("\"a\"", "7.5"), "invalid_id", "user \"7.5\""),
        (Ratings, changed("}", ""), "invalid_json", "EOF"),
        (Ratings, format!("[{good}, 4]"), "invalid_json", "row 2"),
        (Ratings, " ".into(), "empty_body", "empty"),
        (Interactions, changed("rating", "kind"), "unknown_kind", "dismiss, purchase, view"),
        (Trust, r#"{"truster": 1, "trustee": "1", "weight": null}"#.into(), "self_trust", "\"1\""),
        (Items, r#"{"item": "x", "attributes": [1]}"#.into(), "invalid_attribute", "no JSON object"),
    ] {
        let error = upload(Json, content, &body).unwrap_err();
        assert_eq!(error.code, code, "{body}: {error}");
        assert_says(&error.message, &[part]);
    }
    let error = upload(Csv, Ratings, "user,item,rating\na,x,4\na,y,9\n").unwrap_err();
    assert_eq!(error.message, "row 2 (line 3): rating 9 is outside the scale 1..5");
}

#[test]
fn a_table_may_spread_an_items_values_over_several_rows() {
    let patch = |edit: Edit| if let Edit::Describe { patch, .. } = edit { json!(patch.as_map()) } else { json!(null) };
    let edits = upload(Csv, Items, "item,actor\nx,Al\ny,Al\nx,Bo\n").unwrap();
    assert_eq!(
        Vec::from_iter(edits.into_iter().map(patch)),
        [json!({"actor": ["Al", "Bo"]}), json!({"actor": "Al"}), json!({})]
    );
}

//! An attribute's stored type decides how a cell of CSV is read.

use serde_json::{Value, json};

use crate::{commands::assert_says, database::Database};

const HEADER: &str = "item,country,size,stock,zip,organic,actors,code\n";
const FIRST: &str = "a,SE,M,12,02460,true,Al|Bo,x\nb,DK,L,7,10115,false,Cy,y\n";
const LATER: &str = "c,NO,F,0,48067,0,\"Lee, A\",\"1,200\"\n";

fn later_attributes() -> Value {
    json!({"actors": ["Lee, A"], "code": "1,200", "country": "NO", "organic": false, "size": "F", "stock": 0, "zip": "48067"})
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_of_one_row_takes_the_stored_types_or_is_refused() {
    let database = Database::new().await;
    let app = database.serve(&[]).await;
    let post = async |path: &str, csv: String| {
        let request = app.request(&format!("POST {path}")).header("content-type", "text/csv").body(csv);
        request.send().await.unwrap().json::<Value>().await.unwrap()
    };
    post("/items", format!("{HEADER}{FIRST}")).await;
    post("/items", format!("{HEADER}{LATER}")).await;
    assert_eq!(app.get("/items/c").await["attributes"], later_attributes());
    let message = r#"row 1 (line 2): "plenty" is not a number, as the stored values of "stock" are"#;
    let refusal = post("/items", "item,stock\nd,plenty\n".into()).await;
    assert_eq!(refusal, json!({"error": {"code": "attribute_type", "message": message}}));
    assert_eq!(post("/users", "user,stock\nd,plenty\n".into()).await["changed"], 1);
}

#[tokio::test]
async fn an_import_takes_the_stored_types_unless_it_is_given_others() {
    let database = Database::new().await;
    for rows in [FIRST, LATER] {
        database.save("items.csv", format!("{HEADER}{rows}"));
        database.run("import .").unwrap();
    }
    assert_eq!(database.rows("item c").await, [format!("item c {}", later_attributes())]);
    database.save("items.csv", "item,stock\nd,plenty\n");
    assert_says(&database.run("import .").unwrap_err(), &["\"plenty\" is not a number", "--types"]);
    database.run("import . --types stock=text").unwrap();
    assert_eq!(database.rows("item d").await, [r#"item d {"stock":"plenty"}"#]);
}

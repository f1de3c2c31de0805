//! Every interaction is kept, with its quantity and value, and none is counted twice.

use serde_json::{Value, json};
use tastemaker::domain::{Edit, Id, Interaction};

use crate::{commands::assert_says, database::Database};

fn purchase(item: &str, more: Value) -> Value {
    let mut row = json!({"user": "a", "item": item, "kind": "purchase"});
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

#[tokio::test(flavor = "multi_thread")]
async fn each_time_is_an_event_and_a_repeat_replaces_its_quantity_and_value() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    for (fields, changed) in [
        (json!({"timestamp": 200, "quantity": 2, "value": 9.9}), 1),
        (json!({"timestamp": 100}), 1),
        (json!({"timestamp": 200, "quantity": 2, "value": 9.9}), 0),
        (json!({"timestamp": 200, "quantity": 3}), 1),
        (json!({"timestamp": 300, "quantity": -1, "value": -4.95}), 1),
    ] {
        assert_eq!(app.post("/interactions", purchase("x", fields.clone())).await["changed"], changed, "{fields}");
    }
    let expected = ["purchase a x 100000", "purchase a x 200000 x3", "purchase a x 300000 x-1 $-4.95"];
    assert_eq!(database.rows("purchase").await, expected);
    assert_eq!(app.metrics().await["rows"]["interactions"], 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn undated_rows_form_a_basket_whose_retry_counts_only_after_a_minute() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    let basket = json!([purchase("x", json!({"quantity": 2, "value": 0.3})), purchase("y", json!({}))]);
    assert_eq!(app.post("/interactions", basket.clone()).await["changed"], 2);
    assert_eq!(database.texts("SELECT DISTINCT CAST(happened_at AS TEXT) FROM tastemaker_interactions").await.len(), 1);
    assert_eq!(app.post("/interactions", basket.clone()).await["changed"], 0);
    assert_eq!(app.post("/interactions", purchase("x", json!({"quantity": -1}))).await["changed"], 1);
    assert_eq!(app.post("/interactions", basket.clone()).await["changed"], 0);
    database.execute("UPDATE tastemaker_interactions SET happened_at = happened_at - 60001").await;
    assert_eq!(app.post("/interactions", basket).await["changed"], 2);
    assert_eq!(database.rows("purchase").await.len(), 5);
}

#[tokio::test]
async fn undated_events_of_requests_that_commit_together_do_not_replace_each_other() {
    let database = Database::new().await;
    let event = Interaction::new(Id::trusted("a"), Id::trusted("x"), "purchase".into(), None);
    let bought = |quantity| Edit::Interact(Interaction { quantity: Some(quantity), ..event.clone() });
    database.request(&[bought(1.0), bought(2.0), bought(1.0)]).await;
    let rows = database.rows("purchase").await;
    assert_eq!(Vec::from_iter(rows.iter().filter_map(|row| row.rsplit(' ').next())), ["x1", "x2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn lines_of_one_event_add_up_alike_in_a_file_and_in_a_request() {
    let lines = "Customer,SKU,Event,Date,Qty,Price,Line total\n\
                 a,w,purchase,100,2,7,0.1\na,x,purchase,100,2,7,10\na,y,purchase,100,,7,\na,z,purchase,100,,7,\"$1,200.50\"\n\
                 a,w,purchase,100,1,7,0.2\na,x,purchase,100,,7,\na,y,purchase,100,,7,\na,z,purchase,100,,7,\"4,5\"\n";
    let expected = [
        "purchase a w 100000 x3 $0.3",
        "purchase a x 100000 x3 $10",
        "purchase a y 100000",
        "purchase a z 100000 $1205",
    ];
    let (imported, posted) = (Database::new().await, Database::new().await);
    imported.save("interactions.csv", lines);
    assert_says(&imported.run("import .").unwrap(), &["interactions: 4 written; 4 summed"]);
    assert_says(&imported.run("import .").unwrap(), &["interactions: 8 summed into another line or unchanged"]);
    assert_eq!(imported.rows("purchase").await, expected);
    let app = posted.serve(&["server.role=serve"]).await;
    for changed in [4, 0] {
        let answer = app.request("POST /interactions").header("content-type", "text/csv").body(lines).send().await;
        let answer: Value = answer.unwrap().json().await.unwrap();
        assert_eq!(answer, json!({"accepted": 8, "changed": changed, "ignored": 0}));
    }
    assert_eq!(posted.rows("purchase").await, expected);
}

#[tokio::test]
async fn undated_rows_of_a_file_are_one_event_however_often_it_is_imported() {
    let database = Database::new().await;
    database.save("interactions.csv", "user,item,time,quantity\na,x,,2\na,x,100,\na,x,,3\n");
    for _ in 0..2 {
        database.run("import .").unwrap();
        assert_eq!(database.rows("purchase").await, ["purchase a x 100000", "purchase a x undated x5"]);
    }
    assert_eq!(database.open().await.last_mark().await.unwrap().position, 1);
}

#[tokio::test]
async fn a_large_first_import_keeps_every_time_and_sums_the_lines_that_share_one() {
    for (repeat, quantity) in [("", 1), ("0,0,1000000,4\n", 5)] {
        let database = Database::new().await;
        let rows: String =
            (0..100_000).map(|row| format!("{},{},{},1\n", row % 100, row % 7, 1_000_000 + row)).collect();
        database.save("interactions.csv", format!("user,item,time,quantity\n{rows}{repeat}"));
        assert_says(&database.run("import .").unwrap(), &["interactions: 100000 written"]);
        assert_eq!(database.rows("purchase 0 0 1000000000 ").await, [format!("purchase 0 0 1000000000 x{quantity}")]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_quantity_or_value_is_named_and_nothing_is_stored() {
    let database = Database::new().await;
    let app = database.serve(&["server.role=serve"]).await;
    let large = purchase("x", json!({"value": 9e11}));
    for (rows, cause) in [
        (json!([large, purchase("y", json!({"quantity": "many"}))]), "row 2: quantity \"many\" is not a number"),
        (purchase("x", json!({"quantity": true})), "quantity \"true\" is not a number"),
        (purchase("x", json!({"value": "inf"})), "value inf is not a number from"),
        (purchase("x", json!({"value": -1e13})), "value -1e13 is not a number from -1e12 to 1e12"),
        (purchase("x", json!({"value": "1,200"})), "may hold thousands or decimals"),
        (json!([large, large]), "item \"x\": summed value 1.8e12"),
    ] {
        let (status, answer) = app.send("POST /interactions", rows).await;
        assert_eq!((status, &answer["error"]["code"]), (400, &json!("invalid_amount")));
        assert_says(answer["error"]["message"].as_str().unwrap(), &[cause]);
    }
    for (rows, cause) in [("a,x,1\na,y,much\n", "line 3, column \"revenue\""), ("a,x,9e11\na,x,9e11\n", "within_1e12")]
    {
        database.save("interactions.csv", format!("user,item,revenue\n{rows}"));
        assert_says(&database.run("import .").unwrap_err(), &[cause]);
    }
    database.save("interactions.csv", "user;item;quantity\na;x;1.500\n");
    assert_says(&database.run("import .").unwrap_err(), &["\"1.500\" may hold thousands or decimals"]);
    assert_eq!(database.rows("").await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn paging_lists_each_event_once() {
    let database = Database::new().await;
    database.save(
        "interactions.csv",
        "user,item,kind,time,quantity,value\na,x,view,,,\na,x,view,1,,\na,x,purchase,2,2,5\na,y,view,1,,\n",
    );
    database.run("import .").unwrap();
    let app = database.serve(&["server.role=serve"]).await;
    let (mut events, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = app.get(&format!("/users/a/interactions?n=1&cursor={after}")).await;
        events.push(page["interactions"].clone());
        cursor = page["next_cursor"].as_str().map(str::to_owned);
    }
    let expected = [
        json!([{"item": "x", "kind": "purchase", "timestamp": "1970-01-01T00:00:02Z", "quantity": 2.0, "value": 5.0}]),
        json!([{"item": "x", "kind": "view", "timestamp": null}]),
        json!([{"item": "x", "kind": "view", "timestamp": "1970-01-01T00:00:01Z"}]),
        json!([{"item": "y", "kind": "view", "timestamp": "1970-01-01T00:00:01Z"}]),
    ];
    assert_eq!(events, expected);
    assert_eq!(app.send("GET /users/a/interactions?cursor=78", Value::Null).await.0, 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newer_event_lets_in_none_from_before_the_deletion_of_its_pair() {
    let database = Database::new().await;
    database.save("interactions.csv", "user,item,time\na,x,100\na,x,200\na,x,\n");
    database.run("import .").unwrap();
    let app = database.serve(&["server.role=serve"]).await;
    app.delete("/interactions/a/x").await;
    assert_eq!(app.post("/interactions", purchase("x", json!({}))).await["changed"], 1);
    assert_eq!(app.post("/interactions", purchase("x", json!({"timestamp": 100}))).await["ignored"], 1);
    assert_says(&database.run("import .").unwrap(), &["interactions: 3 left out"]);
    assert_eq!(database.rows("purchase").await.len(), 1);
}

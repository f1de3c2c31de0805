//! Made-up rows in the shapes that shops, warehouses and other recommenders export.

use serde_json::json;
use tastemaker::domain::{Edit, Entity, Id};

use crate::{
    commands::{assert_says, fixture},
    database::Database,
    files::imported,
};

const MARCH_14: &str = "1615680000000";
const PRODUCTS: &str = "\
Handle,Title,Body (HTML),Feed / Main Product Group,Tags,Option1 Value,Variant SKU,Variant Price,Status
mug,Blue mug,<p>A | B</p>,Kitchen,\"clay, blue\",S,M-S,9.50,active
mug,,,,,L,'0071,12.00,
vase,Tall vase,,Decor,glass,Default Title,,20.00,draft
";
const ORDERS: &str = "\
Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem compare at price,Lineitem sku,Billing Name,Cancelled at,Device ID,Id,Tax 1 Value
#1,a@example.com,paid,2021-03-15 00:00:00 +0000,51,2021-03-14 01:00:00 +0100,2,Blue mug - S,9.50,11,M-S,A,,,71,1
#1,,,,,,1,Blue mug - L,12.00,,0071,,,,,
#1,a@example.com,,,,2021-03-14 01:00:00 +0100,1,Tall vase,20.00,,,,,,,
#1,a@example.com,,,,2021-03-14 01:00:00 +0100,1,Tip,2.00,,,,,,,
#2,b@example.com,voided,,9,2021-03-14 09:00:00 +0000,1,Blue mug - S,9.50,,M-S,B,2021-03-15 00:00:00 +0000,,72,
#2,b@example.com,,,,2021-03-14 09:00:00 +0000,1,Tall vase,20.00,,,,,,,
#3,,paid,,9,2021-03-14 10:00:00 +0000,1,Blue mug - S,9.50,,M-S,,,,73,
";

#[tokio::test]
async fn columns_are_found_by_their_words() {
    for header in [
        "userID,placeID,Book-Rating,VisitDate",
        "user_id:token,item_id:token,rating:float,timestamp:float",
        "Customer Number,StockCode,review/score,invoicedate",
        "customer_unique_id,wine_id,stars given,watched_at",
        "Email,Variant SKU,EVENT_VALUE,t_dat",
    ] {
        let rows = imported("--ratings", format!("{header},watch_time\na,x,4,2021-03-14,35\n"), "rating").await;
        assert_eq!(rows, Ok(vec![format!("rating a x 4 {MARCH_14}")]), "{header}");
    }
    let apart =
        imported("--interactions", "user,item,Date,Time,EAN13\na,x,14.03.2021,0:01,4006381333931\n", "purchase").await;
    assert_eq!(apart.unwrap(), ["purchase a x 1615680060000"]);
    let nested = r#"{"user": {"id": 7.0}, "product": {"sku": "x"}, "event": {"type": "view", "at": 1615680000000000}}"#;
    assert_eq!(imported("--interactions", nested, "view").await.unwrap(), [format!("view 7 x {MARCH_14}")]);
}

#[tokio::test]
async fn a_question_about_a_column_has_both_answers() {
    let contents = "user,item,what\na,x,view\n";
    let taken = imported("--interaction-columns kind=what --interactions", contents, "view").await;
    assert_eq!(taken.unwrap(), ["view a x undated"]);
    let ignored = imported("--interaction-columns -=what --interactions", contents, "purchase").await;
    assert_eq!(ignored.unwrap(), ["purchase a x undated"]);
}

#[tokio::test]
async fn a_folder_of_daily_orders_loads_with_a_summary() {
    let header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n";
    let first = "1,85A,MUG,6,3/4/2021 8:26,2.55,17850.0,UK\n2,85A,MUG,1,3/4/2021 9:00,2.55,,UK\n";
    let second = "C3,85A,MUG,-2,3/14/2021 0:00,2.55,17850,UK\n";
    let expected = ["purchase 17850 85A 1614846360000 x6 $15.3", "purchase 17850 85A 1615680000000 x-2 $-5.1"];
    for words in
        ["--interactions days", "days", "--interactions days/orders-04.csv days/orders-14.csv days/orders-15.csv"]
    {
        let database = Database::new().await;
        std::fs::create_dir_all(database.folder.path().join("days/.ipynb_checkpoints")).unwrap();
        // The last export overlaps the one before it.
        for (day, lines) in [("04", first), ("14", second), ("15", second)] {
            database.save(&format!("days/orders-{day}.csv"), format!("{header}{lines}"));
        }
        let summary = database.run(&format!("import {words}")).unwrap();
        assert_says(&summary, &["item = \"StockCode\"", "left out: 1 of the lines, without a user", "returns: 2"]);
        assert_eq!(database.rows("purchase").await, expected);
    }
}

#[tokio::test]
async fn a_guest_is_not_taken_for_the_user_above_and_an_empty_time_for_no_column() {
    let contents = "order_id,user,item,created_at\n0,a,x,1615680000\n0,,y,1615680009\n";
    assert_eq!(imported("--interactions", contents, "purchase").await.unwrap(), [format!("purchase a x {MARCH_14}")]);
    let contents = "user,item,created_at,updated_at\na,x,,1615680000\n";
    assert_eq!(imported("--interactions", contents, "purchase").await.unwrap(), ["purchase a x undated"]);
}

#[tokio::test]
async fn cancelled_and_hidden_take_every_spelling_of_a_boolean() {
    for [yes, no] in [["1.0", "0.0"], ["Y", "N"], ["TRUE", "False"]] {
        let orders = format!("user,item,is_cancelled\na,x,{yes}\na,y,{no}\n");
        assert_eq!(imported("--interactions", orders, "purchase").await.unwrap(), ["purchase a y undated"]);
        let items = imported("--items", format!("item,is_hidden\nx,{yes}\ny,{no}\n"), "item").await.unwrap();
        assert_says(&items[0], &["item x", r#""available":false"#]);
        assert_says(&items[1], &["item y", r#""available":true"#]);
    }
}

#[tokio::test]
async fn a_test_file_is_judged_by_its_own_lines_and_may_bring_its_own_kind() {
    let database = Database::new().await;
    let lines = (0..60)
        .map(|line| format!("u{},i{},view,{}\n,i1,view,1615680000\n", line % 10, line % 7, 1_615_680_000 + line));
    database.save("train.csv", format!("user,item,kind,timestamp\n{}", String::from_iter(lines)));
    database.save("test.csv", "user,item,kind,timestamp\nu1,i3,listen,1615690000\n");
    assert_says(&database.run("evaluate --interactions train.csv --test test.csv").unwrap(), &["bestsellers"]);
}

#[tokio::test]
async fn only_a_whole_column_of_floats_means_whole_ids() {
    assert_eq!(imported("--interactions", "7,x\n7.0,x\n", "user").await.unwrap(), ["user 7 {}", "user 7.0 {}"]);
    let (old, new) = (Database::new().await, Database::new().await);
    old.save("interactions.csv", "user,item\n\"NA\",7.0\n\"NA\",8\n");
    old.run("import .").unwrap();
    old.request(&[Edit::Delete { entity: Entity::Item, id: Id::trusted("8") }]).await;
    let export = new.folder.path().display().to_string();
    old.pipe("", &["export", &export]).unwrap();
    new.run("import .").unwrap();
    assert_eq!(new.rows("purchase").await, ["purchase NA 7.0 undated"]);
}

#[tokio::test]
async fn shopify_orders_find_their_products_in_the_files_or_in_the_store() {
    let expected = [
        format!("purchase a@example.com mug {MARCH_14} x3 $31"),
        format!("purchase a@example.com vase {MARCH_14} x1 $20"),
    ];
    for commands in
        [&["import ."][..], &["import --items products_export.csv", "import --interactions orders_export.csv"]]
    {
        let database = Database::new().await;
        database.save("products_export.csv", PRODUCTS);
        database.save("orders_export.csv", ORDERS);
        let summary: String = commands.iter().map(|command| database.run(command).unwrap()).collect();
        assert_says(
            &summary,
            &[
                "2 of the lines, of a cancelled order",
                "1 of the lines, without a user",
                "1 of the lines, without an item",
            ],
        );
        assert_eq!(database.rows("purchase").await, expected);
        let items = database.rows("item").await;
        assert_eq!(items.len(), 2);
        assert_says(
            &items[0],
            &[
                r#""Tags":["clay","blue"]"#,
                r#""Variant Price":[9.5,12]"#,
                r#""available":true,"description":"<p>A | B</p>""#,
            ],
        );
        assert_says(&items[1], &[r#""available":false,"title":"Tall vase""#]);
    }
}

#[tokio::test]
async fn a_gorse_dump_keeps_its_kinds_labels_and_hidden_items() {
    let database = Database::new().await;
    let feedback = |kind, item, time| json!({"FeedbackType": kind, "UserId": "u", "ItemId": item, "Value": 1, "Timestamp": time, "Comment": ""});
    let lines = [feedback("view", "a", "2021-03-14T00:00:00Z"), feedback("dismiss", "b", "0001-01-01T00:00:00Z")];
    database.save("feedback.jsonl", lines.map(|line| format!("{line}\n")).concat());
    let labels = json!({"colours": ["red"], "embedding": [0.5, 1], "sizes": [{"cm": 1}, {"cm": 2}]});
    database.save(
        "items.jsonl",
        json!({"ItemId": "a", "IsHidden": true, "Categories": null, "Labels": labels}).to_string(),
    );
    database.save("users.jsonl", r#"{"UserId": "u", "Labels": ["new"]}"#);
    database.run("import .").unwrap();
    let a = r#"item a {"IsHidden":true,"Labels.colours":["red"],"Labels.sizes.cm":[1,2],"available":false,"embedding":[0.5,1]}"#;
    let view = format!("view u a {MARCH_14}");
    assert_eq!(database.rows("").await, ["dismiss u b undated", a, "item b {}", r#"user u {"Labels":["new"]}"#, &view]);
}

#[tokio::test]
async fn the_data_sets_of_amazon_personalize_load() {
    let events = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE,IMPRESSION,RECOMMENDATION_ID\nu,a,1615680000,Purchase,4.5,a|b,RID-1\n";
    assert_eq!(
        imported("--interactions", events, "purchase").await.unwrap(),
        [format!("purchase u a {MARCH_14} $4.5")]
    );
    let items = imported("--items", "ITEM_ID,GENRES,CREATION_TIMESTAMP\na,War|Drama,1615680000\n", "").await;
    assert_eq!(items.unwrap(), [r#"item a {"CREATION_TIMESTAMP":1615680000,"GENRES":["War","Drama"]}"#]);
}

#[tokio::test]
async fn recbole_files_say_their_own_types() {
    for (header, cell, row) in [("\trating:float", "\t4", "rating u a 4 undated"), ("", "", "purchase u a undated")] {
        let database = Database::new().await;
        database.save("set.inter", format!("user_id:token\titem_id:token{header}\nu\ta{cell}\n"));
        database.save(
            "set.item",
            "item_id:token\tmovie_title:token_seq\tyear:token\tstyle:token_seq\na\tA Moth\t1995\tFolk Jazz\n",
        );
        database.save("set.net", "source_id:token\ttarget_id:token\nu\tv\n");
        database.run("import .").unwrap();
        let item = r#"item a {"style":["Folk","Jazz"],"title":"A Moth","year":"1995"}"#;
        assert_says(&database.rows("").await.join("\n"), &[row, item, "trust u v 1"]);
    }
}

#[tokio::test]
async fn parquet_keeps_its_types() {
    let rows = imported("--items", std::fs::read(fixture("items-nested.parquet")).unwrap(), "").await.unwrap();
    let first = r#"item 7 {"added":"2021-03-14T10:00:00Z","day":"2021-03-14","price":9.5,"size.cm":4.1,"tags":["a","b"],"title":"Moth"}"#;
    assert_eq!(rows, [first, r#"item 8 {"price":12}"#]);
}

#[tokio::test]
async fn items_keep_their_types_however_they_are_saved() {
    let expected = [
        r#"item a {"price":9.5,"released":"2021-03-14","stock":1200}"#,
        r#"item b {"price":12,"released":"2021-04-03","stock":7}"#,
    ];
    for contents in [
        "item,price,stock,released\na,９．５,\"1,200\",3/14/2021\nb,12,７,4/3/2021\n",
        "item;price;stock;released\n;EUR;pcs;\na;9,5;1.200;14.03.2021\nb;12;7;03.04.2021\nTotal;21,5;1.207;\n",
        "```csv\nitem,price,stock,released\na,9.5,1200,44269\nb,12,7,44289\n```\n",
    ] {
        assert_eq!(imported("--items", contents, "").await.unwrap(), expected, "{contents}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ranges_work_on_imported_numbers_flags_and_dates() {
    let database = Database::new().await;
    database.save(
        "items.csv",
        "item,parts,stock,opens\na,3,1,2 Apr 2021\nb,8,0,9 Jul 2023\nc,40,1,11 Feb 2025\nd,Unknown,1,soon\n",
    );
    database.run("import .").unwrap();
    let app = database.serve(&[]).await;
    for (term, expected) in [("parts:1..10", "ab"), ("stock:1..", "acd"), ("opens:2023-01-01..2023-12-31", "b")] {
        let list = app.get(&format!("/recommend/new?with={term}")).await;
        let mut items =
            Vec::from_iter(list["items"].as_array().unwrap().iter().map(|row| row["item"].as_str().unwrap()));
        items.sort_unstable();
        assert_eq!(items.concat(), expected, "{term}");
    }
}

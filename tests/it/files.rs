//! Files as people save them give the right rows, or a message that names the cause.

use std::path::Path;

use tastemaker::{cli::files::Files, dataset::Tables};

use crate::{
    commands::{assert_says, fixture},
    database::Database,
};

const CLEAN: [&str; 6] = [
    "rating 007 0439-A 4.5 1615680000000",
    "rating 007 lamp 4 1616112000000",
    "rating 7 0439-A 2 1615766400000",
    "rating 7 kit/blue 1 1616025600000",
    "rating zoë 0439-A 3.5 1615939200000",
    "rating zoë kit/blue 5 1615852800000",
];

/// Imports one file into an empty store. Gives the rows of one kind, or the error once the store is seen to be empty.
pub async fn imported(flags: &str, contents: impl AsRef<[u8]>, kind: &str) -> Result<Vec<String>, String> {
    let database = Database::new().await;
    database.save("file", contents);
    let outcome = database.run(&format!("import {flags} file"));
    assert!(outcome.is_ok() || database.rows("").await.is_empty());
    outcome?;
    Ok(database.rows(kind).await)
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

#[tokio::test]
async fn every_way_of_saving_the_ratings_gives_the_same_six() {
    let names = std::fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> =
        names.filter(|name| !["refuse-", "items-", "."].iter().any(|start| name.starts_with(start))).collect();
    assert_eq!(names.len(), 16);
    for name in names {
        assert_eq!(imported("--ratings", bytes(&name), "rating").await.unwrap(), CLEAN, "{name}");
    }
}

#[tokio::test]
async fn a_file_that_could_be_misread_is_refused_with_its_cause() {
    for (name, parts) in [
        ("refuse-ambiguous-dates.csv", &["day and month cannot be told apart", "--date-order"][..]),
        ("refuse-unnamed-columns.csv", &["11,40,3,901,5,2019-04-02", "--columns"]),
        ("refuse-bad-rating.csv", &["line 8", "column \"rating\"", "\"four\""]),
        ("refuse-no-rating-column.csv", &["\"user\", \"item\", \"colour\"", "--columns"]),
    ] {
        assert_says(&imported("--ratings", bytes(name), "").await.unwrap_err(), parts);
    }
    for (flags, contents, part) in [
        ("--ratings", &b"user,item,rating\r\n\r\na,x,4\r\na,y,4,5\r\n"[..], "line 4: \"a,y,4,5\" has 4 cells for 3"),
        ("--ratings", b"user,item,rating,note\na,x,4,\"so\nb,x,2,\"no\"\n", "line 2: a quote opens a cell"),
        ("--ratings", b"user,item,rating\nNULL,x,4\n", "stands for a missing value"),
        ("--ratings", b"user,item,rating,rating\na,x,4,5\n", "two columns are named"),
        ("--ratings", b"user,item,rating,date\na,x,4,2999-01-01\n", "in the future"),
        ("--ratings", b"user,item,rating,date\na,x,4,13/01/2021\na,y,4,01/14/2021\n", "line 3, column \"date\""),
        ("--ratings", b"a,x,1\na,y,3\nb,x,4100\n", "look like counts"),
        ("--ratings", b"PK\x03\x04", "save it as CSV"),
        ("--ratings", b"", "no rows"),
        ("--ratings", &bytes("clean.csv.gz")[..100], "file: "),
        ("--encoding utf-8 --ratings", b"user,item,rating\nzo\xeb,x,4\n", "line 2: the row is not UTF-8"),
        ("--set limits.line_bytes=20 --ratings", b"user,item,rating\na,abcdefghijklmnopqrstuvwxyz,4\n", "line_bytes"),
        ("--columns user,item,ratng --ratings", b"a,x,4\n", "\"ratng\" is not one of"),
        ("--trust", b"who,whom\n1,2\n2,3\n", "--trust-columns"),
        ("--items", b"1,Moth,movie\n2,Lamp,book\n", "--item-columns"),
        ("--items", b"Artikel,Feed / Main Product Group,Preis\na,Book,9\n", "no item column among \"Artikel\""),
        ("--ratings", b"PAR1 and no more", "Parquet"),
        ("--ratings", b"user,item,rating\na,x,-1\na,y,7\nb,x,10\nb,y,1\n", "--unrated -1"),
        ("--ratings", b"user,item,rating,Datum\na,x,4,14.03.2021\n", "is the column \"Datum\" the timestamp?"),
        ("--ratings", b"user,item,rating,ship_date\na,x,4,2021-03-14\n", "--columns -=HEADER"),
        ("--interactions", b"user,item,what\na,x,view\na,y,dismiss\n", "is the column \"what\" the kind?"),
        ("--interactions", br#"{"user": 1, "item": 2, "log": {"type": "hide"}}"#, "\"log.type\" the kind?"),
        ("--interactions", b"BuyerID,ShopperID,item\na,b,x\n", "the user could be \"BuyerID\" or \"ShopperID\""),
        ("--interactions", b"order_id,item,quantity\n1,x,2\n", "no user column"),
        ("--interactions", b"user,item\n,x\nNA,y\n", "every line of the interactions is one without a user"),
        ("--items", b"item,released\na,03/04/2021\n", "--date-order"),
        ("--items", b"id,movie_id,genre\n1,7,War\n", "could be \"id\" or \"movie_id\""),
        ("--items", b"// items\n{\"item\": 1}\n", "line 1: not valid JSON"),
        ("--trust", b"truster,trustee,weight\na,b,-\n", "weight \"-\" is not a number"),
        ("--items", b"item,available\na,maybe\n", "line 2, column \"available\""),
        ("--types zap=text --items", b"item,zip\na,1\n", "\"zap\""),
    ] {
        assert_says(&imported(flags, contents, "").await.unwrap_err(), &[part]);
    }
}

#[tokio::test]
async fn flags_settle_what_a_file_leaves_open() {
    let flags = "--columns user,item,rating,-,-,timestamp --ratings";
    let rows = imported(flags, bytes("refuse-unnamed-columns.csv"), "rating 11").await;
    assert_eq!(rows.unwrap(), ["rating 11 40 3 1554163200000"]);
    let rows = imported("--date-order dmy --ratings", bytes("refuse-ambiguous-dates.csv"), "rating a").await;
    assert_eq!(rows.unwrap(), ["rating a x 4 1617408000000"]);
    for flags in ["--columns item=was,user=wer,rating=note --ratings", "--columns item,user,rating --ratings"] {
        assert_eq!(imported(flags, "Was;Wer;Note\nx;a;4\n", "rating").await.unwrap(), ["rating a x 4 undated"]);
    }
}

#[tokio::test]
async fn what_comes_late_in_a_file_settles_its_dates_and_its_encoding() {
    let filler = "b,x,4,\n".repeat(20_000);
    let contents =
        [b"user,item,rating,date\na,x,4,03/04/2021\n", filler.as_bytes(), b"andr\xe9,x,4,03/14/2021\n"].concat();
    let rows = imported("--ratings", contents, "rating a").await.unwrap();
    assert_eq!(rows, ["rating a x 4 1614816000000", "rating andré x 4 1615680000000"]);
}

#[tokio::test]
async fn items_come_with_their_types_and_titles() {
    let postgres = [
        r#"item 0439-A {"available":true,"shelf":"007","title":"Moth"}"#,
        r#"item kit/blue {"available":true,"shelf":"12","title":"Blue kit"}"#,
        r#"item lamp {"available":false,"shelf":"B4","title":"Lamp"}"#,
    ];
    assert_eq!(imported("--items", bytes("items-postgres.csv"), "").await.unwrap(), postgres);
    let lists = [
        r#"item 0439-A {"genres":["Drama","Mystery"],"price":9.5,"title":"Moth, The"}"#,
        r#"item kit/blue {"genres":["Drama"],"price":120,"title":"=Blue <b>kit</b>"}"#,
        r#"item lamp {"title":"Café lamp"}"#,
    ];
    assert_eq!(imported("--items", bytes("items-lists.csv"), "").await.unwrap(), lists);
    let grouped = [lists[0], lists[1], r#"item lamp {"genres":[],"title":"Café lamp"}"#];
    assert_eq!(imported("--group genres=Drama..Mystery --items", bytes("items-flags.csv"), "").await.unwrap(), grouped);
    let flags = imported("--items", bytes("items-flags.csv"), "item kit").await.unwrap();
    assert_eq!(flags, [r#"item kit/blue {"Drama":1,"Mystery":0,"price":120,"title":"=Blue <b>kit</b>"}"#]);
}

#[tokio::test]
async fn attributes_gather_over_rows_files_and_imports() {
    let database = Database::new().await;
    database.save("long.csv", "item, actor, title\nx, \"Lee, A\", One\nx, Bo, One\nx, Bo, One\ny, ?, \"Q\" Two\n");
    database.save("more.json", r#"[{"id": "x", "year": 1999, "zip": "12"}]"#);
    database.save("less.jsonl", r#"{"item": "x", "attributes": {"zip": null}}"#);
    database.run("import --items long.csv --items more.json").unwrap();
    database.run("import --items less.jsonl").unwrap();
    let x = r#"item x {"actor":["Lee, A","Bo"],"title":"One","year":1999}"#;
    assert_eq!(database.rows("").await, [x, r#"item y {"title":"\"Q\" Two"}"#]);
}

#[tokio::test]
async fn tags_go_to_both_sides_with_the_most_used_first() {
    let contents = "a::x::slow::1215184630\na::x::\"wry\" fun::1215184630\nb::x::\"wry\" fun::1215184630\nb::x::zany::1215184630\n";
    let rows = imported("--set limits.attribute_values=4 --tags", contents, "").await.unwrap();
    let tags = [r#"["\"wry\" fun","slow"]"#, r#"["\"wry\" fun","zany"]"#];
    let expected = [("item x", tags[0]), ("user a", tags[0]), ("user b", tags[1])];
    assert_eq!(rows, expected.map(|(who, tags)| format!(r#"{who} {{"tags":{tags}}}"#)));
}

#[tokio::test]
async fn made_up_rows_in_the_layouts_of_movielens_import_by_the_documented_flags() {
    let flags = "--item-columns item,title,released,-,-,unknown,Action,Western --group genres=unknown..Western --items";
    let rows = imported(
        flags,
        b"1|Caf\xe9, Le (1995)|01-Jan-1995||http://example.com/?a%20b|0|1|1\n2|unknown||||1|0|0\n",
        "item 1",
    )
    .await;
    assert_eq!(
        rows.unwrap(),
        [r#"item 1 {"genres":["Action","Western"],"released":"1995-01-01","title":"Café, Le (1995)"}"#]
    );
    let rows =
        imported("--item-columns item,title,genres --items", "1::Moth: Part 2, The (1995)::Drama|War\n", "").await;
    assert_eq!(rows.unwrap(), [r#"item 1 {"genres":["Drama","War"],"title":"Moth: Part 2, The (1995)"}"#]);
    let flags = "--user-columns user,gender,age,occupation,zip --types occupation=text --users";
    let rows = imported(flags, "1::F::1::10::48067\n2::M::56::16::02460\n", "user 1").await;
    assert_eq!(rows.unwrap(), [r#"user 1 {"age":1,"gender":"F","occupation":"10","zip":"48067"}"#]);

    let latest = Database::new().await;
    latest.save("ratings.csv", "userId,movieId,rating,timestamp\r\n1,1,0.5,964982703\r\n2,1,5.0,964982703\r\n");
    latest.save("movies.csv", "movieId,title,genres\r\n1,Moth (1995),Drama|War\r\n2,Lamp,(no genres listed)\r\n");
    latest.save("tags.csv", "userId,movieId,tag,timestamp\r\n2,2,wry,1445714994\r\n");
    assert_says(&latest.run("import .").unwrap(), &["scale: 0.5..5", "ratings: 2 written"]);
    assert_eq!(latest.rows("item 2").await, [r#"item 2 {"tags":["wry"],"title":"Lamp"}"#]);
}

#[tokio::test]
async fn interactions_and_edges_need_no_header() {
    let rows = imported("--interactions", "a\tx\tView\t2021-03-14\na\tx\tview\t2020-01-01\n", "view").await;
    assert_eq!(rows.unwrap(), ["view a x 1577836800000", "view a x 1615680000000"]);
    assert_eq!(
        imported("--interactions", "a,x\n", "").await.unwrap(),
        ["item x {}", "purchase a x undated", "user a {}"]
    );
    assert_eq!(imported("--trust", " 1  2 0.5\n 2 10 1\n", "trust").await.unwrap(), ["trust 1 2 0.5", "trust 2 10 1"]);
}

#[tokio::test]
async fn a_lowest_value_that_is_by_far_the_most_common_needs_explaining() {
    let contents = "a,x,0\nb,x,0\nc,x,0\nd,x,0\ne,x,0.0\ne,y,1\ne,z,10\n";
    assert_says(&imported("--ratings", contents, "").await.unwrap_err(), &["--unrated 0", "--scale"]);
    assert_eq!(imported("--scale 0..10 --ratings", contents, "rating").await.unwrap().len(), 7);
    let rows = imported("--unrated 0 --ratings", contents, "").await.unwrap();
    assert_eq!(rows[7..11], ["purchase e x undated", "rating e y 1 undated", "rating e z 10 undated", "scale 1..10"]);
}

#[tokio::test]
async fn files_read_into_memory_equal_the_same_files_imported() {
    let database = Database::new().await;
    let (train, items) = (fixture("repeats.csv"), fixture("items-lists.csv"));
    database.save("trust.csv", "7,new,0.5\n7,new,0.25\n");
    database.save("tags.csv", "7,lamp,warm\n");
    database.pipe("", &["import", ".", "--ratings", &train, "--items", &items]).unwrap();
    let files = Files { folder: Some(database.folder.path().into()), items: vec![items.into()], ..Files::default() };
    let test = fixture("excel-german.csv");
    let (read, held_out) =
        files.read_tables(&database.settings(&[]), Some(Path::new(&train)), Some(Path::new(&test))).unwrap();
    let contents = |mut tables: Tables| {
        tables.sort();
        let sides = [&tables.users, &tables.items].map(|side| (side.ids.to_vec(), side.attributes.clone()));
        (tables.scale, tables.ratings, tables.trust, sides)
    };
    assert_eq!(contents(read), contents(database.open().await.snapshot(None).await.unwrap().tables));
    assert_eq!(
        held_out.into_iter().map(|row| row.into_rating().unwrap().value).collect::<Vec<_>>(),
        [4.5, 2.0, 5.0, 3.5, 1.0, 4.0]
    );
}

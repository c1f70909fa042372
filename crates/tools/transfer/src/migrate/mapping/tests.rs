use super::*;
use crate::migrate::source::Column;

const DISCORD: Option<Numbers> = Some(Numbers::Snowflake { epoch_micros: 1_420_070_400_000_000 });
/// The example of Discord's documentation.
const SNOWFLAKE: i64 = 175_928_847_299_117_063;

fn messages() -> Schema {
    let columns = [
        ("channel_id", Role::Partition, "bigint"),
        ("bucket", Role::Partition, "int"),
        ("message_id", Role::Clustering, "bigint"),
        ("Odd, \"name\"", Role::Other, "text"),
        ("sent", Role::Other, "timestamp"),
    ];
    let column = |(name, role, cql_type): (&str, _, &str)| Column {
        name: name.into(),
        role,
        cql_type: cql_type.into(),
    };
    Schema { table: "messages".into(), columns: columns.map(column).into(), ..Schema::default() }
}

fn columns() -> Columns<'static> {
    let parse_time = |_: &str| Err("is not a time");
    Columns {
        series: "channel_id",
        time: "message_id",
        id: None,
        payload: None,
        omit: None,
        numbers: DISCORD,
        parse_time,
    }
}

fn row(bucket: i32) -> Row {
    let key = [CqlValue::BigInt(7), CqlValue::Int(bucket), CqlValue::BigInt(SNOWFLAKE)];
    key.map(Some).into_iter().chain([Some(CqlValue::Text("hi".into())), None]).collect()
}

fn refusal(columns: Columns) -> String {
    Mapping::new(&messages(), &columns).err().unwrap().to_string()
}

#[test]
fn the_default_id_is_the_rest_of_the_key_and_a_null_is_absent() {
    let Event { key, content } = Mapping::new(&messages(), &columns()).unwrap().event(&row(3)).unwrap();
    assert_eq!((&*key.series, key.time), ("7", 1_462_015_105_796_000));
    assert_eq!(key.id, "00175928847299117063:00000000000000000003");
    assert_eq!(content.items, [("Odd, \"name\"".into(), "hi".into())]);
}

#[test]
fn names_may_be_quoted_or_in_any_case() {
    let columns = Columns { series: "CHANNEL_ID,\"Odd, \"\"name\"\"\"", ..columns() };
    assert_eq!(Mapping::new(&messages(), &columns).unwrap().event(&row(3)).unwrap().key.series, "7:hi");
    assert!(refusal(Columns { series: "\"CHANNEL_ID\"", ..columns }).contains("it has channel_id, bucket"));
}

#[test]
fn a_number_is_never_guessed_to_be_a_time() {
    assert!(refusal(Columns { numbers: None, ..columns() }).contains("--snowflake-epoch"));
    let unix = Columns { numbers: Some(Numbers::Unix { nanos_per_unit: 1_000_000 }), ..columns() };
    assert!(
        Mapping::new(&messages(), &unix).unwrap().event(&row(3)).unwrap_err().contains("--snowflake-epoch")
    );
    assert!(refusal(Columns { time: "sent", ..columns() }).contains("takes neither"));
}

#[test]
fn rows_are_not_merged() {
    assert!(refusal(Columns { id: Some("bucket"), ..columns() }).contains("differ only in message_id"));
    let mapping = Mapping::new(&messages(), &Columns { id: Some("message_id"), ..columns() }).unwrap();
    let fingerprint = |bucket| mapping.fingerprint(&row(bucket), &Content::default());
    assert!(fingerprint(3) == fingerprint(3) && fingerprint(3) != fingerprint(4));
}

#[test]
fn a_bad_row_is_named_with_its_column() {
    let mapping = Mapping::new(&messages(), &Columns { time: "sent", numbers: None, ..columns() }).unwrap();
    assert_eq!(mapping.event(&row(3)).unwrap_err(), "sent is null");
    assert_eq!(mapping.name_of(&row(3)), format!("channel_id=7, bucket=3, message_id={SNOWFLAKE}"));
}

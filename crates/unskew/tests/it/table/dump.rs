//! A table's dumps give the events that the table does.
//!
//! cqlsh runs in the test. `dsbulk.csv` and `dsbulk.json` are what DSBulk 1.10.0 wrote for `kinds.cql`, by
//! `dsbulk unload -k KEYSPACE -t kinds`, and the same with `-c json`.

use std::fs;

use super::*;
use crate::manual::tools;

const IN_FULL: &str =
    "FLOATPRECISION = 20 AND DOUBLEPRECISION = 20 AND DATETIMEFORMAT = '%Y-%m-%d %H:%M:%S,%f%z'";
const MAPPINGS: [&str; 3] = [
    "--series Who,n --time at",
    "--series n --time sent --payload raw --omit note,tags",
    "--series Who --time flake --snowflake-epoch discord --id tag,at --payload home",
];

impl Move {
    fn cqlsh(&self, statements: &str) -> String {
        let Location::Cql(location) = &self.site.location else { unreachable!() };
        let (host, port) = location.hosts[0].rsplit_once(':').unwrap();
        let mut command = Command::new(tools().join("python/bin/cqlsh"));
        command.args([host, port, "--keyspace", &self.keyspace, "--execute", statements]);
        Output::of(command.current_dir(&self.folder).env("HOME", self.folder.path()).env("TZ", "UTC")).text()
    }

    fn load(&self, file: &str, flags: &str) -> Output {
        Output::of(
            self.server
                .command(&format!("import {file} --schema schema.cql {flags}"))
                .current_dir(&self.folder),
        )
    }

    fn events(&self, namespace: &str) -> Vec<Value> {
        let mut events = self.server.run(&format!("export {namespace}")).json_lines();
        events.retain(|line| line["series"].is_string());
        events
    }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn cqlsh_and_dsbulk_dump_every_type_so_that_it_imports_as_the_table_does() {
    let it = Move::new(&[], false).await;
    for statement in include_str!("kinds.cql").split_terminator(";\n") {
        it.cql(statement).await;
    }
    let copy = |file| format!("COPY kinds TO '{file}' WITH HEADER = true AND NUMPROCESSES = 1");
    let printed = it.cqlsh(&format!(
        "DESCRIBE TYPE place; DESCRIBE TABLE kinds; {} AND {IN_FULL}; {}",
        copy("cqlsh.csv"),
        copy("rounded.csv")
    ));
    let save = |name, text: &str| fs::write(it.folder.path().join(name), text).unwrap();
    save("schema.cql", printed.split_once("Using 1 child").unwrap().0);
    save("dsbulk.csv", include_str!("dsbulk.csv"));
    save("dsbulk.json", include_str!("dsbulk.json"));

    for (number, mapping) in MAPPINGS.iter().enumerate() {
        Output::of(&mut it.command("kinds", &format!("-n live{number} {mapping}"))).prints("Imported 3 rows");
        let live = it.events(&format!("live{number}"));
        for (file, program) in [("cqlsh.csv", "cqlsh"), ("dsbulk.csv", "dsbulk"), ("dsbulk.json", "dsbulk")] {
            let namespace = format!("{}{number}", file.replace('.', "_"));
            let output = it.load(file, &format!("--dump {program} -n {namespace} {mapping}"));
            assert_has(&output.text(), &["Imported 3 rows", "Skipped 1 partition with static columns"]);
            assert_eq!(it.events(&namespace), live, "{file} {mapping}");
        }
    }
    let live = it.events("live0");
    let items = &live.iter().find(|event| event["items"]["yes"] == "true").unwrap()["items"];
    assert_eq!([&items["cost"], &items["plain"]], ["1.50E+3", r"C:\tmp\new"]);

    let flags = format!("--dump cqlsh -n rounded {}", MAPPINGS[0]);
    it.load("rounded.csv", &flags).fails(1, "or pass --allow-rounded");
    it.load("rounded.csv", &format!("{flags} --allow-rounded")).prints("Imported 3 rows");
}

#[tokio::test]
async fn a_dump_needs_no_database_and_every_row_of_it_is_accounted_for() {
    let site = Site::new().await;
    let server = site.serve().await;
    let folder = TempDir::new().unwrap();
    let import = |ttl: u32, rows: &str, flags: &str| {
        let table =
            "CREATE TABLE t (a int, b int, at timestamp, v text, n counter, PRIMARY KEY ((a, b), at))";
        fs::write(folder.path().join("t.cql"), format!("{table} WITH default_time_to_live = {ttl};"))
            .unwrap();
        fs::write(folder.path().join("t.csv"), format!("a,b,at,v,n\n{rows}")).unwrap();
        let line =
            format!("import t.csv --dump dsbulk --schema t.cql -n dumped --series a,b --time at {flags}");
        Output::of(server.command(line.trim_end()).current_dir(&folder))
    };
    let row = "1,2,2024-01-01T00:00:00Z,\"\",5\n";
    let event = json!({"series": "1:2", "time": "2024-01-01T00:00:00Z", "id": "00000001704067200000", "items": {"n": "5"}});
    assert_eq!(import(0, row, "--dry-run").json_lines(), [event]);
    import(7_200, row, "").fails(1, "--retention 2h to match, or pass --ignore-ttl");
    import(0, "1,x,2024-01-01T00:00:00Z,,\n", "").fails(1, "line 2, column \"b\": \"x\" is not of type int");
    import(0, &(row.to_owned() + &row.replace('5', "6")), "").fails(1, "holds this row twice");
    server.run("namespace get dumped").fails(1, "does not exist");

    let output = import(7_200, &row.repeat(3), "--ignore-ttl");
    assert_has(
        &output.text(),
        &["Imported 1 row ", "Skipped 2 rows with the series, time and id of another."],
    );
}

use unskew_fuzz::{mutate_text, pick, seeds};

use super::*;

/// Statements, and what [`summary`] makes of each.
const CASES: &[(&str, &str)] = &[
    ("SELECT * FROM m WHERE room = ? LIMIT 10", "read m: room Equal ?0"),
    (
        "select a, b as c from \"Ks\".\"T\"\"1\" where \"K\"='x' and Day=7;",
        "read Ks.T\"1: K Equal 'x', day Equal 7",
    ),
    ("SELECT json FROM m WHERE (k = :k) AND (a, b) > (?, 2)", "read m: k Equal ?0, (a b) Greater other"),
    ("SELECT a + ? FROM m WHERE k IN (1, ?) AND j IN ?", "read m: k In 1 ?1, j InList ?2"),
    (
        "SELECT * FROM m WHERE token(k) > ? AND tags CONTAINS KEY ? AND k = ?",
        "read m: _ Other, tags Other, k Equal ?2",
    ),
    ("SELECT * FROM m WHERE a BETWEEN 1 AND 2 AND k = now()", "read m: a Other, k Equal other"),
    (
        "SELECT * FROM m /* WHERE k = 1 */ WHERE k = 'a'' AND j = ?' -- AND j = 2",
        "read m: k Equal 'a'' AND j = ?'",
    ),
    ("SELECT * FROM m WHERE k = 1 BYPASS CACHE USING TIMEOUT 5s", "read m: k Equal 1"),
    ("SELECT*FROM m WHERE k=1 AND j=0xfLIMIT 1", "read m: k Equal 1, j Equal 0xf"),
    ("SELECT * FROM m WHERE a CONTAINS (?) AND k = (int) ?", "read m: a Other, k Equal other"),
    ("SELECT * FROM m ORDER BY v ANN OF [1, 2] LIMIT 3", "read m: "),
    (
        "INSERT INTO m (v, k) VALUES ({a: true, b: :b}, :k) IF NOT EXISTS USING TTL ? AND TIMESTAMP 5",
        "write m: v Equal other, k Equal ?1",
    ),
    ("INSERT INTO ks.m JSON ? DEFAULT UNSET", "write ks.m: json ?0"),
    (
        "UPDATE m USING TTL ? SET s = s + {?}, m[?] = 1 WHERE k = ? IF v IN (1, 2) AND w = ?",
        "write m: k Equal ?3",
    ),
    ("DELETE m['a'], b FROM m USING TIMESTAMP ? WHERE k = (1, 'a') IF EXISTS", "write m: k Equal (1, 'a')"),
    (
        "BEGIN UNLOGGED BATCH USING TIMESTAMP ? DELETE FROM a WHERE k = ? UPDATE b SET v = 1 WHERE k = -2; APPLY BATCH",
        "write a: k Equal ?1; write b: k Equal -2",
    ),
    ("BEGIN BATCH APPLY BATCH", ""),
    ("USE \"Ks\"", "other"),
    ("CREATE TABLE m (k int PRIMARY KEY)", "other"),
    ("", "other"),
    ("SELECT * FROM m WHERE k = 1 OR k = 2", "unknown"),
    ("SELECT * FROM m WHERE k = 'open", "unknown"),
    ("SELECT * FROM m; DELETE FROM m WHERE k = 1", "unknown"),
];

/// It also slices the text by every span.
fn summary(text: &str) -> String {
    let term = |term: &Term| match (&term.kind, &text[term.span.clone()]) {
        (TermKind::Marker { position, .. }, _) => format!(" ?{position}"),
        (TermKind::Literal, literal) => format!(" {literal}"),
        (TermKind::Other, _) => " other".into(),
    };
    let restriction = |restriction: &Restriction| {
        assert!(!text[restriction.span.clone()].is_empty());
        let subject = match &restriction.subject {
            Subject::Column(name) => name.clone(),
            Subject::Columns(names) => format!("({})", names.join(" ")),
            Subject::Other => "_".into(),
        };
        format!(
            "{subject} {:?}{}",
            restriction.operator,
            restriction.terms.iter().map(term).collect::<String>()
        )
    };
    let all =
        |restrictions: &[Restriction]| restrictions.iter().map(restriction).collect::<Vec<_>>().join(", ");
    let name =
        |name: &TableName| name.keyspace.as_ref().map_or(String::new(), |it| format!("{it}.")) + &name.table;
    let write = |write: &Write| match &write.key {
        Assignments::Columns(restrictions) => format!("write {}: {}", name(&write.table), all(restrictions)),
        Assignments::Json(object) => format!("write {}: json{}", name(&write.table), term(object)),
    };
    match Statement::parse(text).verb {
        Verb::Select(select) => format!("read {}: {}", name(&select.table), all(&select.restrictions)),
        Verb::Write(writes) => writes.iter().map(write).collect::<Vec<_>>().join("; "),
        Verb::Other => "other".into(),
        Verb::Unknown => "unknown".into(),
    }
}

fn select(text: &str) -> Select {
    match Statement::parse(text).verb {
        Verb::Select(select) => *select,
        other => panic!("{text}: {other:?}"),
    }
}

#[test]
fn the_table_and_the_restrictions_are_found() {
    for (text, expected) in CASES {
        assert_eq!(summary(text), *expected, "{text}");
    }
}

#[test]
fn every_clause_of_a_select_is_found() {
    let text = "SELECT JSON DISTINCT a AS b, \"C\", ttl(d) FROM m WHERE k = ? GROUP BY k, a \
                ORDER BY a DESC, b ASC, c PER PARTITION LIMIT 2 LIMIT :\"N\" ALLOW FILTERING";
    let found = select(text);
    let columns: Vec<_> = found.selectors.iter().map(|selector| selector.column.as_deref()).collect();
    assert_eq!(columns, [Some("a"), Some("C"), None]);
    assert_eq!(&text[found.selectors_span], "a AS b, \"C\", ttl(d)");
    assert!(found.is_json && found.is_distinct && found.has_group_by && found.allows_filtering);
    assert_eq!(found.order_by, [("a".into(), true), ("b".into(), false), ("c".into(), false)]);
    assert_eq!(&text[found.per_partition_limit.unwrap().span], "2");
    assert_eq!(found.limit.unwrap().kind, TermKind::Marker { position: 1, name: Some("N".into()) });
    assert_eq!((found.functions, Statement::parse(text).markers), (vec!["ttl".into()], 2));
}

#[test]
fn only_known_functions_are_deterministic() {
    for (expression, expected) in [
        ("count(*), writetime(v), system.to_json(v), blobAsText(v), address.city, 'now()'", true),
        ("toTimestamp(NOW ())", false),
        ("uuid()", false),
        ("system.\"now\"/**/()", false),
        ("current_timestamp()", false),
        ("mine(v)", false),
        ("ks.max(v)", false),
        ("max_(v)", false),
        ("contains(v)", false),
        ("key(v)", false),
    ] {
        for text in
            [format!("SELECT {expression} FROM m"), format!("SELECT * FROM m WHERE a IN ({expression})")]
        {
            assert_eq!(select(&text).is_deterministic(), expected, "{text}");
        }
    }
}

#[test]
fn no_nesting_and_no_length_is_too_much() {
    let brackets = |open: &str| format!("SELECT * FROM m WHERE {} k = 1", open.repeat(200_000));
    assert!(["(", "a = 1 AND "].iter().all(|open| summary(&brackets(open)) == "unknown"));
    for (open, close) in [("(", ")"), ("[", "]"), ("{a:", "}"), ("(int)", "")] {
        let term = format!("{}1{}", open.repeat(100_000), close.repeat(100_000));
        assert_eq!(select(&format!("SELECT * FROM m WHERE k = {term}")).restrictions.len(), 1);
        let value = crate::Type::Native(crate::Native::TinyInt).from_literal(&term);
        assert_eq!(value, open.starts_with('(').then(|| vec![1]));
    }
}

#[test]
fn fuzzed_tokens_follow_each_other_to_the_end() {
    let pieces: Vec<_> =
        "' \" $ / * - \n 0 x e . : ? µ é { } ( ) a s < = 00000000-0000-0000-0000-".split(' ').collect();
    for seed in seeds(20_000) {
        let rng = &mut seed.rng();
        let text: String = (0..rng.usize(..12)).map(|_| pick(rng, &pieces)).collect();
        let mut lexer = crate::lexer::Lexer::new(&text);
        let mut end = 0;
        while !lexer.is_at_end() {
            let token = lexer.take();
            assert!(token.start >= end && !token.text.is_empty(), "{text}");
            end = token.start + token.text.len();
            let contents = [token.name(), token.string(), token.marker_name()];
            assert!(contents.iter().flatten().all(|inner| inner.len() <= token.text.len()), "{text}");
        }
        assert_eq!(lexer.peek().start, text.len());
    }
}

#[test]
fn fuzzed_statements_never_panic() {
    let pieces =
        ["'", "\"", "$$", "/*", "*/", "--", "(", ")", "{", "}", ":", "?", ".", "µ", " AND ", " IN ", ";"];
    let mut understood = 0;
    for seed in seeds(20_000) {
        let rng = &mut seed.rng();
        let (text, _) = pick(rng, CASES);
        understood += usize::from(summary(&mutate_text(rng, text, &pieces)).contains(':'));
    }
    assert!(understood > 0 || std::env::var_os("UNSKEW_TEST_SEED").is_some());
}

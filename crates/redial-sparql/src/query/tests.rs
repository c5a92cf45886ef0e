use super::*;

fn batch(construct: &str, select: &str, rows: &[&str]) -> String {
    let batched =
        construct.parse::<Construct>().unwrap().batched(&select.parse().unwrap()).unwrap();
    batched.with_rows(&rows.iter().map(|row| row.to_string()).collect::<Vec<_>>()).text
}

#[test]
fn values_go_in_and_all_else_stays_as_written() {
    let head = "DEFINE sql:x \"{\" # select {\r\nprefix e: <http://e/#>\r\nconstruct { ?s wdt:P1 '''}\n''' } where {";
    let tail = " ?s e:a\\#b ?o FILTER(?o<3&&?o>1) OPTION(x) } # }";
    let sent = batch(&format!("\u{feff}{head}{tail}"), "select ?s ?unused {}", &["<a>", "<b>"]);
    assert_eq!(sent, format!("{head} VALUES ?s {{ <a> <b> }} {tail}"));
}

#[test]
fn the_short_form_gets_its_template() {
    let sent = batch(
        "CONSTRUCT WHERE {?s ?p $o}",
        "SELECT ?s (STR(?x) AS ?o) {}",
        &["<a> 1", "<b> UNDEF"],
    );
    assert_eq!(
        sent,
        "CONSTRUCT {?s ?p $o}  WHERE { VALUES (?s ?o) { (<a> 1) (<b> UNDEF) } ?s ?p $o}"
    );
}

#[test]
fn values_enter_a_leading_subquery_only_where_that_keeps_the_meaning() {
    for (pattern, expected) in [
        ("{{SELECT ?s {?s ?p ?o}} ?s a ?t}", "{{SELECT ?s { @ ?s ?p ?o}} ?s a ?t}"),
        ("{SELECT * {{SELECT ?s {?s a 1}}}}", "{SELECT * {{SELECT ?s { @ ?s a 1}}}}"),
        ("{{SELECT ?s {?s a 1}} UNION {?s a 2}}", "{ @ {SELECT ?s {?s a 1}} UNION {?s a 2}}"),
        (
            "{{SELECT (COUNT(?s) AS ?n) {?s a 1}} ?s a 1}",
            "{ @ {SELECT (COUNT(?s) AS ?n) {?s a 1}} ?s a 1}",
        ),
        ("{{SELECT ?s {?s a 1} LIMIT 3}}", "{ @ {SELECT ?s {?s a 1} LIMIT 3}}"),
        ("{SELECT (?x AS ?s) {?x a 1}}", "{ @ {SELECT (?x AS ?s) {?x a 1}}}"),
        (
            "WITH {SELECT ?x {}} AS %x WHERE {?s a ?x}",
            "WITH {SELECT ?x {}} AS %x WHERE { @ ?s a ?x}",
        ),
    ] {
        let sent = batch(&format!("CONSTRUCT {{}} {pattern}"), "SELECT ?s {}", &["<a>"]);
        assert_eq!(sent.replace("VALUES ?s { <a> }", "@"), format!("CONSTRUCT {{}} {expected}"));
    }
}

#[test]
fn a_page_is_a_slice_of_an_ordered_subquery_in_the_graph() {
    let select: Select =
        "PREFIX : <x:> SELECT DISTINCT ?s {?s a :T} LIMIT 7 # all".parse().unwrap();
    assert_eq!(
        select.in_graph("http://g/").unwrap().page(5, 10).unwrap(),
        "PREFIX : <x:> SELECT ?s FROM <http://g/> WHERE { {\nSELECT DISTINCT ?s  {?s a :T}  ORDER BY ?s LIMIT 7\n} } LIMIT 5 OFFSET 10"
    );
}

#[test]
fn a_count_has_one_branch_for_each_triple_of_the_template() {
    let construct: Construct =
        "CONSTRUCT { ?s a :T ; :n 'x'@en, '1'^^:d, -1.5 . } WHERE { ?s ?p ?o }".parse().unwrap();
    let count = construct.count().unwrap();
    for object in [":T", "'x'@en", "'1'^^:d", "-1.5"] {
        assert!(
            count.contains(&format!("({object} AS ?redial_o) WHERE {{ ?s ?p ?o }}")),
            "{count}"
        );
    }
    assert!("CONSTRUCT { ?s :p [] } {}".parse::<Construct>().unwrap().count().is_err());
}

#[test]
fn what_cannot_be_sent_is_refused_with_the_cause() {
    for (text, cause) in [
        ("# construct\nselect * {}", "is a SELECT, but must be a CONSTRUCT"),
        ("delete where {}", "is a DELETE"),
        ("", "has no CONSTRUCT"),
        ("CONSTRUCT { ?s ?p ?o }", "has no WHERE"),
        ("CONSTRUCT {}\nWHERE { ?s ?p 'x }", "line 2 of the query: a string is never closed"),
        ("CONSTRUCT {} WHERE { ( }", "} closes no {"),
    ] {
        assert!(text.parse::<Construct>().unwrap_err().to_string().contains(cause), "{cause}");
    }
    let construct: Construct = "CONSTRUCT FROM <a:b> WHERE { ?s ?p ?o }".parse().unwrap();
    assert!(construct.in_graph("a:c").is_err() && construct.in_graph("a:b").is_ok());
    assert!(
        construct.in_graph("a:b> } DROP ALL #").unwrap_err().to_string().contains("not an IRI")
    );
    assert!(
        construct
            .batched(&"SELECT ?x {}".parse().unwrap())
            .unwrap_err()
            .to_string()
            .contains("(?x)")
    );
}

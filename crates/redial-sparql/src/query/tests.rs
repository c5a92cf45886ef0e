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
        words(&select.in_graph("http://g/").unwrap().paged().unwrap().page(5, 4)),
        "PREFIX : <x:> SELECT ?s FROM <http://g/> WHERE { { SELECT DISTINCT ?s {?s a :T} ORDER BY ?s } } LIMIT 3 OFFSET 4"
    );
}

fn words(query: &str) -> String {
    query.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn named_subqueries_stay_at_the_top() {
    let named = "WITH { SELECT ?s {} } AS %x";
    let text = format!("SELECT ?s {named} WHERE {{ INCLUDE %x }} ORDER BY DESC(?s) OFFSET 2");
    let paged = text.parse::<Select>().unwrap().paged().unwrap();
    assert_eq!(
        words(&paged.page(5, 10)),
        format!(
            "SELECT ?s {named} WHERE {{ {{ SELECT ?s WHERE {{ INCLUDE %x }} ORDER BY DESC(?s) ?s }} }} LIMIT 5 OFFSET 12"
        )
    );
    let construct: Construct =
        format!("CONSTRUCT {{ ?s a 1, 2 }} {named} WHERE {{}}").parse().unwrap();
    for count in [paged.count(), construct.count().unwrap()] {
        assert!(
            count.contains(&format!("count) {named} WHERE")) && count.matches("WITH").count() == 1,
            "{count}"
        );
    }
}

#[test]
fn a_bound_variable_is_replaced_only_where_it_is_that_variable() {
    let bound =
        |text: &str| text.parse::<Select>().unwrap().bound("d", "<a:d>").map(|it| words(&it.text));
    assert_eq!(
        bound("SELECT ?d (STR($d) AS ?dd) { ?d ?dd '?d' FILTER BOUND(?d) } GROUP BY ?d # ?d")
            .unwrap(),
        "SELECT (<a:d> AS ?d) (STR( <a:d> ) AS ?dd) { <a:d> ?dd '?d' FILTER (true) } GROUP BY (<a:d>) # ?d"
    );
    assert_eq!(
        bound("SELECT ?s { VALUES ?s { 1 } ?s a ?d }").unwrap(),
        "SELECT ?s { VALUES ?s { 1 } ?s a <a:d> }"
    );
    for text in ["SELECT * { BIND(1 AS ?d) }", "SELECT * { VALUES (?a ?d) {} }"] {
        assert!(bound(text).unwrap_err().to_string().contains("a value of its own"));
    }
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

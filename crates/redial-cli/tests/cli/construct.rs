use std::fs;

use redial_testkit::{Reply, Server, eventually};
use tempfile::{TempDir, tempdir};

use crate::{Run, Runs, redial, signal};

const TRIPLE: &str = "<a:s> <a:p> <a:o> .\n";

fn construct(server: &Server, folder: &TempDir, args: &[&str]) -> std::process::Command {
    let mut command = redial(&["construct", "--endpoint", &server.url("/"), "--query", "q.rq"]);
    command.args(args).current_dir(folder);
    command
}

fn with_query(query: impl AsRef<[u8]>) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("q.rq"), query).unwrap();
    folder
}

#[test]
fn a_query_saved_as_utf_16_is_read_and_a_select_is_refused_before_any_request() {
    let server = Server::start([Reply::ok(TRIPLE)]);
    let run = construct(&server, &with_query("select * {}"), &[]).run();
    assert!(
        run.code == 2 && run.stderr.contains("is a SELECT") && server.hit_count() == 0,
        "{run:?}"
    );

    let saved: Vec<_> = "\u{feff}# all\r\nconstruct where {?s ?p ?o}"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let run = construct(&server, &with_query(saved), &[]).run();
    assert_eq!((run.code, run.stdout.as_str()), (0, TRIPLE));
}

#[test]
fn the_exit_code_tells_incomplete_from_not_served_and_no_file_appears() {
    for (reply, code) in
        [(Reply::ok(TRIPLE).header("x-sql-state", "S1TAT"), 1), (Reply::status(429), 75)]
    {
        let folder = with_query("CONSTRUCT WHERE {?s ?p ?o}");
        let run =
            construct(&Server::start([reply]), &folder, &["--out", "all.ttl", "--retries", "0"])
                .run();
        assert_eq!((run.code, fs::read_dir(&folder).unwrap().count()), (code, 1), "{run:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_harvest_resumes_after_any_signal() {
    let rows = r#"{"results":{"bindings":[{"s":{"type":"uri","value":"a:1"}},{"s":{"type":"uri","value":"a:2"}}]}}"#;
    let (page, end) = (Reply::ok(rows), Reply::ok(r#"{"results":{"bindings":[]}}"#));
    for name in ["KILL", "INT"] {
        let second = "<a:t> <a:p> <a:o> .\n";
        let server = Server::start([
            page.clone(),
            Reply::ok(TRIPLE),
            Reply::hang(),
            page.clone(),
            Reply::ok(second),
            end.clone(),
        ]);
        let folder = with_query("CONSTRUCT WHERE {?s ?p ?o}");
        fs::write(folder.path().join("s.rq"), "SELECT ?s {}").unwrap();
        let harvest = || {
            construct(
                &server,
                &folder,
                &[
                    "--select",
                    "s.rq",
                    "--batch-size",
                    "1",
                    "-c",
                    "1",
                    "--out",
                    "all.nt",
                    "--resume",
                ],
            )
        };

        let child = harvest().spawn().unwrap();
        eventually("the second batch is in", || server.hit_count() == 3);
        signal(&child, name);
        assert!(Run::of(child).code != 0 && !folder.path().join("all.nt").exists());
        assert_eq!(harvest().run().code, 0);
        assert_eq!(
            fs::read_to_string(folder.path().join("all.nt")).unwrap(),
            [TRIPLE, second].concat()
        );
    }
}

#[test]
fn no_other_file_is_touched_and_resuming_a_finished_harvest_says_that_it_starts_anew() {
    let (server, folder) =
        (Server::start([Reply::ok(TRIPLE)]), with_query("CONSTRUCT WHERE {?s ?p ?o}"));
    fs::write(folder.path().join("o.ttl.tmp"), "mine").unwrap();
    assert_eq!(construct(&server, &folder, &["--out", "o.ttl"]).run().code, 0);
    assert_eq!(fs::read_to_string(folder.path().join("o.ttl.tmp")).unwrap(), "mine");
    assert!(
        construct(&server, &folder, &["--out", "o.ttl", "--resume"])
            .run()
            .stderr
            .contains("starts anew")
    );
}

#[test]
fn a_damaged_checkpoint_ends_exact_if_it_is_mended_as_advised_and_is_refused_if_not() {
    let folder = with_query("CONSTRUCT WHERE {?s ?p ?o}");
    fs::write(folder.path().join("s.rq"), "SELECT ?s {}").unwrap();
    let row = |name: &&str| format!(r#"{{"s":{{"type":"uri","value":"a:{name}"}}}}"#);
    let page = |rows: &[&str]| {
        Reply::ok(format!(
            r#"{{"results":{{"bindings":[{}]}}}}"#,
            rows.iter().map(row).collect::<Vec<_>>().join(",")
        ))
    };
    let (rows, triple) = (page(&["1", "2", "3"]), Reply::ok(TRIPLE));
    let first = [rows.clone(), triple.clone(), triple.clone(), Reply::status(403)];
    let server = Server::start(first.into_iter().chain([
        rows,
        triple.clone(),
        triple.clone(),
        triple,
        page(&[]),
    ]));
    let args: Vec<_> = "-s s.rq --batch-size 1 -c 1 -o all.nt --resume".split(' ').collect();
    construct(&server, &folder, &args).run();

    let path = folder.path().join("all.nt.checkpoint");
    let saved = fs::read_to_string(&path).unwrap();
    let [head, _, last] = saved.split_inclusive('\n').collect::<Vec<_>>()[..] else {
        panic!("{saved}")
    };
    for (lines, code, says) in [
        ([head, "damaged\n", last], 2, "line 2 is damaged; remove it and all lines after it"),
        ([head, "", last], 2, "has 2 triples where its checkpoint lists 1"),
        ([head, "", ""], 0, "3 triples in"),
    ] {
        fs::write(&path, lines.concat()).unwrap();
        let run = construct(&server, &folder, &args).run();
        assert!(run.code == code && run.stderr.contains(says), "{run:?}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("all.nt")).unwrap(), TRIPLE.repeat(3));
}

#[test]
fn a_term_over_the_limit_is_refused_at_once() {
    let server = Server::start([Reply::ok(format!("<a:s> <a:p> \"{}\" .", "x".repeat(17 << 20)))]);
    let run = construct(&server, &with_query("CONSTRUCT WHERE {?s ?p ?o}"), &[]).run();
    assert!(run.stderr.contains("limit of 16 MiB") && server.hit_count() == 1, "{run:?}");
}

#[test]
fn a_mend_is_named_by_its_flag() {
    let server = Server::start([Reply::ok(TRIPLE)]);
    let run = construct(&server, &with_query("CONSTRUCT WHERE {?s ?p ?o}"), &["--cap", "1"]).run();
    assert!(run.stderr.contains("(see --verify and --select)"), "{run:?}");
}

#[test]
fn a_bound_term_stays_one_term_and_a_bad_one_is_refused_before_any_request() {
    let (server, folder) = (
        Server::start([Reply::ok(TRIPLE)]),
        with_query("CONSTRUCT WHERE {?dataset ?datasetName ?o}"),
    );
    for (binding, cause) in [
        ("dataset=<a:b> } DROP ALL #", "not one term"),
        ("dataset=wd:Q5", "not one term"),
        ("dataset=_:b", "blank node"),
        ("datset=<a:b>", "no query has a ?datset"),
    ] {
        let run = construct(&server, &folder, &["--bind", binding]).run();
        assert!(run.code == 2 && run.stderr.contains(cause) && server.hit_count() == 0, "{run:?}");
    }
    construct(
        &server,
        &folder,
        &["--get", "--bind", "?dataset=http://e/d", "--bind", r#"o="}\""@en"#],
    )
    .run();
    assert_eq!(
        server.hits()[0].param("query").unwrap(),
        r#"CONSTRUCT WHERE { <http://e/d>  ?datasetName  "}\""@en }"#
    );
}

#[test]
fn an_empty_result_and_quads_with_no_graph_get_warnings() {
    let run = construct(
        &Server::start([Reply::ok("")]),
        &with_query("CONSTRUCT WHERE {?s ?p ?o}"),
        &["-o", "x.nq"],
    )
    .run();
    assert!(
        run.code == 0
            && run.stderr.contains("result is empty")
            && run.stderr.contains("name no graph"),
        "{run:?}"
    );
}

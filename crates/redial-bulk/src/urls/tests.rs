use super::*;

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Row<String>>, String> {
    Urls::new(bytes.as_ref()).and_then(Iterator::collect).map_err(|error| error.to_string())
}

#[test]
fn every_way_to_save_two_urls_gives_the_same_two() {
    let texts = [
        "http://a/1,2\nhttp://b/é",
        "# mine\n\n  http://a/1,2  \r\n\r\n\"http://b/é\"\r\n",
        "http://a/1,2\rhttp://b/é\r",
        "URL\nhttp://a/1,2\nhttp://b/é\n",
        "#,Url\n1,\"http://a/1,2\"\n,\n#2,http://b/é,,\n",
        "Pages to get;;\n;;\nname; URL ;note\na;http://a/1,2;\"two\nlines\"\nb;http://b/é\n",
        "sep=\t\n\"name\"\t\"url\"\n\thttp://a/1,2\nb\t http://b/é\n",
        "Website\nhttp://a/1,2\nhttp://b/é\n",
        "Link,name\n\"http://a/1,2\",a\nhttp://b/é,b\n",
        "Our sites;;\n\nname;Web site;n\n;;\na;http://a/1,2;1\nb;http://b/é;2\n",
        "{\"url\":\"http://a/1,2\"}\n\n{\"n\":1,\"URL\":\" http://b/é\"}",
    ];
    for text in texts {
        let marked = format!("\u{feff}{text}");
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.into(), marked.clone().into_bytes(), little, big] {
            let rows = read(bytes).unwrap();
            let urls: Vec<_> = rows.iter().map(|row| row.item.as_deref()).collect();
            assert_eq!(urls, [Ok("http://a/1,2"), Ok("http://b/é")], "{text:?}");
        }
    }
}

#[test]
fn a_bad_row_is_named_by_its_line_and_the_rest_is_read() {
    let cases: [(&[u8], &str); 7] = [
        (b"\nexample.com\nhttp://b/", "start it with http"),
        (b"\nhttp://a/ the title\nhttp://b/", "more than a URL"),
        (b"url,n\r\n,1\r\nhttp://b/", "is empty"),
        (b"url,n\nhttp://a/,\"open\nhttp://b/", "never closed"),
        (b"url,n\nhttp://a/1,2,3\nhttp://b/", "more cells"),
        (b"\n{\"url\":7}\n{\"url\":\"http://b/\"}", "no url"),
        (b"\nhttp://a/caf\xe9\nhttp://b/", "not in UTF-8"),
    ];
    for (bytes, problem) in cases {
        let rows = read(bytes).unwrap();
        assert!(
            rows[0].line == 2 && rows[0].item.as_ref().unwrap_err().problem.contains(problem),
            "{rows:?}"
        );
        assert_eq!(rows[1..], [Row { line: 3, item: Ok("http://b/".into()) }]);
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_refused_with_the_cause() {
    for (text, cause) in [
        ("name,link\na,b\n".into(), "a column named url"),
        ("home,logo\nhttp://a/,\n,http://b/\n".into(), r#""home" and "logo" hold URLs"#),
        ("http://a/,Ann,3\nhttp://b/,Bo,4".into(), "there is no header"),
        ("url,URL\n".into(), "more than one column"),
        ("[\"http://a/\"]".into(), "JSON array"),
        ("PK\x03\x04\0\0".into(), "not text"),
        ("x".repeat(2 << 20), "longer than 1 MiB"),
    ] {
        assert!(read(&text).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_column_is_picked_by_its_name() {
    let first = |text: &str| {
        Urls::in_column(text.as_bytes(), Some("logo"))
            .map(|mut it| it.next().unwrap().unwrap().item)
    };
    for text in ["url,Logo\nhttp://a/,http://b/", r#"{"url":"http://a/","logo":"http://b/"}"#] {
        assert_eq!(first(text).unwrap(), Ok("http://b/".into()));
    }
    for text in ["url,icon\nhttp://a/,http://b/", "http://a/"] {
        assert!(first(text).unwrap_err().to_string().contains("a column named logo"));
    }
}

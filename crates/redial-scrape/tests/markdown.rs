//! HTML in, Markdown and text out.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

use redial_scrape::{Document, Error};

fn parse(html: &str) -> Result<Document, Error> {
    Document::parse(html, &"https://site.test/docs/page".parse().unwrap())
}

#[track_caller]
fn reads(html: &str, markdown: &str) {
    assert_eq!(parse(html).unwrap().markdown().unwrap().trim_end(), markdown);
}

#[test]
fn headings_paragraphs_and_emphasis() {
    reads(
        "<h2>One<br><i>two </i><a href=#x>¶</a></h2>a<b> b <b>c</b></b><em></em>d",
        "## One *two*\n\na **b c**d",
    );
    reads(
        "<p>a<br>b<br><br>c<hr><blockquote><p>d<p>e</blockquote>",
        "a  \nb\n\nc\n\n---\n\n> d\n>\n> e",
    );
}

#[test]
fn lists_nest_and_count() {
    reads("<ol start=9><li>a<ul><li>b<li>c</ul><li>d</ol>e", "9. a\n   - b\n   - c\n10. d\n\ne");
    reads("<ul><li>a<pre>x\n y</pre></ul>", "- a\n\n  ```\n  x\n   y\n  ```");
}

#[test]
fn links_and_images_are_absolute() {
    reads(
        "<a href='../a (1)'>A</a> <img src=i.png alt='[i]'>",
        "[A](https://site.test/a%20%281%29) ![\\[i\\]](https://site.test/docs/i.png)",
    );
    reads(
        "<base href=//cdn.test/><a href=x><h3>T</h3>more</a>",
        "### [T](https://cdn.test/x)\n\n[more](https://cdn.test/x)",
    );
    reads("<a href='javascript:go()'>go</a> <img src='data:,x' alt=dot>", "go dot");
}

#[test]
fn code_is_kept_as_written() {
    reads(
        "<pre><code class=language-rs>let a = *b;\n\n```</code></pre>",
        "````rs\nlet a = *b;\n\n```\n````",
    );
    reads("<code>a_*b</code> <code>`</code> <code>x</code><code>y</code>", "`a_*b` `` ` `` `xy`");
}

#[test]
fn tables_keep_their_columns_and_layout_tables_dissolve() {
    let table = "<table><tr><th colspan=2>A<th>B<tr><td rowspan=2>1<td>x|y<td><p>2<p>3<tr><td><b>4</b></table>";
    reads(table, "| A |  | B |\n| --- | --- | --- |\n| 1 | x\\|y | 2 3 |\n|  | **4** |");
    reads("<table><tr><td><h1>T</h1><td>side</table>", "# T\n\nside");
}

#[test]
fn text_that_looks_like_markup_stays_text() {
    reads(
        "<p># a<p>1. b<p>- c *d* snake_case _e_ &lt;b&gt; 2 * 3",
        "\\# a\n\n1\\. b\n\n\\- c \\*d\\* snake_case \\_e\\_ \\<b> 2 * 3",
    );
}

#[test]
fn what_a_reader_does_not_see_is_left_out_and_broken_html_is_read() {
    reads(
        "<title>t</title><style>s</style><script>j</script><p hidden>h<p style='display: none'>n<p>seen<!-- c -->",
        "seen",
    );
    reads("<p><b>one<p>two</i></div><li>three", "**one**\n\n**two**\n\n**three**");
}

#[test]
fn text_has_no_markup() {
    let page =
        parse("<h1>T</h1><p><a href=x>a_b</a> <b>*</b><table><tr><td>1<td>2</table><pre> x</pre>");
    assert_eq!(page.unwrap().text().unwrap(), "T\n\na_b *\n\n1\t2\n\n x\n");
}

#[test]
fn pages_built_to_exhaust_a_converter_are_refused() {
    let formatting: String = (0..400).map(|number| format!("<b id={number}>")).collect();
    for (page, why) in [
        ("<span>".repeat(200_000), "4096 deep"),
        (
            format!(
                "<p><b {}>{}",
                (0..999).map(|it| format!("a{it} ")).collect::<String>(),
                "<p>x".repeat(9999)
            ),
            "too tangled",
        ),
        (format!("<p>{formatting}{}", "<p>x".repeat(100_000)), "too tangled"),
        (format!("<a href={}>{}", "x".repeat(50_000), "<br>y".repeat(10_000)), "times as large"),
        (format!("<table>{}", "<td colspan=100>".repeat(50_000)), "times as large"),
    ] {
        let error = parse(&page).and_then(|page| page.markdown()).map(|it| it.len()).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    assert!(
        parse(&("<ul><li>".repeat(250) + "deep"))
            .unwrap()
            .markdown()
            .unwrap()
            .ends_with("- deep\n")
    );
}

#[test]
fn what_is_nested_too_deep_keeps_its_text() {
    let text = parse(&"<font>line<br>".repeat(2000)).unwrap().markdown().unwrap();
    assert_eq!(text.matches("line").count(), 2000);
}

#[test]
fn marks_that_change_the_meaning_are_kept() {
    reads("10<sup>6</sup> H<sub>2</sub>O", "10<sup>6</sup> H<sub>2</sub>O");
    assert_eq!(parse("2<sup>32</sup>").unwrap().text().unwrap(), "2^32\n");
    reads(
        "<b>Note:</b>a <b>b</b><b>c</b> <code><a href=/x>y</a></code> ~~z",
        "**Note:** a **bc** [`y`](https://site.test/x) \\~~z",
    );
    reads(
        "<ol reversed><li>a<li><input type=checkbox checked> b</li><ul><li>c</ul></ol>",
        "2. a\n1. [x] b\n  - c",
    );
    reads(
        "<a href=#t>#<i>tag</i></a><a href=#h>\u{f0c1}</a>",
        "[\\#*tag*](https://site.test/docs/page#t)",
    );
}

#[test]
fn a_table_with_a_header_stays_one_and_shows_what_a_browser_would() {
    let table = "<table><tfoot><tr><td>f</tfoot><thead><tr><th>h</thead><tr hidden><td>x<tr><td hidden>y<td><pre>ls</pre>";
    reads(&table.replace("<td>f", "<th>f"), "| h |\n| --- |\n| `ls` |\n| f |");
}

#[test]
fn a_page_that_react_streamed_is_put_together() {
    reads(
        r#"<p>menu<div><!--$?--><template id="B:0"></template><p>Loading...</p><!--/$--></div><p>end</p>
        <div hidden id="S:0"><h1>T</h1><template id="P:1"></template></div><div hidden id="S:1"><p>text</div>"#,
        "menu\n\n# T\n\ntext\n\nend",
    );
    reads(r#"<div hidden id="S:0"><template id="B:0"></template>in itself</div>x"#, "x");
}

#[test]
fn each_formula_comes_once_as_tex() {
    let mathml = "<msub><mi>a</mi><mi>n</mi></msub>";
    let annotated = format!(
        "<math><semantics>{mathml}<annotation encoding=application/x-tex>a_{{n}}</annotation></semantics></math>"
    );
    for markup in [
        "<span class=MathJax_Preview>an</span><span class=MathJax>an</span><script type=math/tex>a_{n}</script>",
        &format!(
            "<span class=katex><span class=katex-mathml>{annotated}</span><span class=katex-html>an</span></span>"
        ),
        &format!(
            "<span style='display: none'>{annotated}</span><img class=mwe-math-fallback-image-inline src=a.svg alt='a_{{n}}'>"
        ),
        &format!("<math>{mathml}</math>"),
        "<math alttext='a_{n}'><mi>an</mi></math>",
        "$a_{n}$",
    ] {
        reads(&format!("<p>so {markup}."), "so $a_{n}$.");
    }
    reads(
        "a<script type='math/tex; mode=display'>\\frac 1\n 2</script>b",
        "a\n\n$$\\frac 1 2$$\n\nb",
    );
    reads(
        r"$$ a_{n} * b $$ \(x_1\) \begin{x}a_\end{x} _c_",
        r"$$ a_{n} * b $$ \(x_1\) \begin{x}a_\end{x} \_c\_",
    );
    reads("$5 _or_ $6", r"$5 \_or\_ $6");
    reads("$$ &lt;b> [a](b) $$", "$$ < b> [a] (b) $$");
}

#[test]
fn a_lazy_image_has_its_real_address() {
    for attribute in [
        "data-original=a.png",
        "data-src=a.png",
        "data-lazy-src=a.png",
        "data-srcset='a.png 1x, b.png 2x'",
    ] {
        reads(&format!("<img src=blank.gif {attribute}>"), "![](https://site.test/docs/a.png)");
    }
}

#[test]
fn a_page_reads_as_in_a_browser() {
    let refresh = "This page redirects to <https://site.test/new?a=1>";
    for (page, expected) in [
        ("<div style='--footer-display: none'>a</div>", "a"),
        (
            "<p style='display:none;display:block'>a<p style='DISPLAY : none !important;display:flex'>b",
            "a",
        ),
        ("<ruby>漢<rt>kan</rt>字<rp>(</rp><rt>ji</rt><rp>)</rp></ruby>", "漢(kan)字(ji)"),
        ("Donau&shy;dampf&shy;schiff", "Donaudampfschiff"),
        (
            "<h1>Vec<button id=copy-path>Copy item path</button></h1><h2><button>Why?</button></h2>",
            "# Vec\n\n## Why?",
        ),
        ("<meta http-equiv=Refresh content=\"0; URL='/new?a=1'\">", refresh),
        ("<meta http-equiv=refresh content=0;/new?a=1>", refresh),
        ("<meta http-equiv=refresh content=30>a", "a"),
    ] {
        let document = Document::parse(page, &"https://site.test/".parse().unwrap()).unwrap();
        assert_eq!(document.markdown().unwrap().trim_end(), expected);
    }
}

//! What is kept of a page when only its main content is wanted.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

use redial_scrape::Document;

const PROSE: &str = "The river rose through the night, and by morning the lower town could be reached only by boat.";
const MENU: &str = "<div><a href=/a>World</a> <a href=/b>Sport</a></div>";

fn main_of(html: &str) -> String {
    let mut document = Document::parse(html, &"https://site.test/".parse().unwrap()).unwrap();
    document.keep_main();
    document.markdown().unwrap()
}

#[test]
fn an_article_keeps_its_headline_tables_and_code_and_loses_what_surrounds_it() {
    let (three, nine) = (format!("<p>{PROSE}").repeat(3), format!("<p>{PROSE}").repeat(9));
    let page = format!(
        "{MENU}<div class='page with-sidebar'><header><h1>Flood</h1><p class=byline>By the desk</header>
        <div class='story category-social'>{three}<h2>Levels</h2><table><tr><th>Day<th>Metres<tr><td><a href=/m>Monday</a><td>4</table>
        <pre><span class=comment>// rises</span></pre><div class=shareBar>Share this</div>{MENU}</div>
        <aside><p>{PROSE}</aside><div id=comments>{nine}</div></div><footer><p>{PROSE}</footer>"
    );
    let table = "| Day | Metres |\n| --- | --- |\n| [Monday](https://site.test/m) | 4 |";
    assert_eq!(
        main_of(&page),
        format!(
            "# Flood\n\n{}## Levels\n\n{table}\n\n```\n// rises\n```\n",
            format!("{PROSE}\n\n").repeat(3)
        )
    );
}

#[test]
fn a_wrapper_of_the_whole_page_is_kept_whatever_it_is_called() {
    let page = format!(
        "<form class=sidebar-layout href=/self>{MENU}<div>{}</div></form>",
        format!("<p>{PROSE}").repeat(3)
    );
    assert_eq!(main_of(&page).trim_end(), [PROSE; 3].join("\n\n"));
}

#[test]
fn a_manual_keeps_its_short_lines_and_sections_that_are_named_like_furniture() {
    let page = format!(
        "<nav>{PROSE}</nav><main><nav>Next</nav><section id=comments><h2>Comments<a href=#comments>¶</a></h2>
        <aside>Note</aside><dl><dt id=http.cookie>cookie</dl><h4 class=code-header>fn a()</h4></section></main>"
    );
    assert_eq!(main_of(&page), "## Comments\n\nNote\n\ncookie\n\n#### fn a()\n");
}

#[test]
fn a_page_with_no_main_part_is_kept_whole() {
    assert_eq!(
        main_of("<nav><a href=/a>A</a></nav><p>Hello"),
        "[A](https://site.test/a)\n\nHello\n"
    );
}

#[test]
fn depth_takes_no_stack() {
    let page = format!("{}{}", "<div>".repeat(1000), format!("<p>{PROSE}").repeat(3));
    assert_eq!(main_of(&page).matches("river").count(), 3);
}

#[test]
fn words_columns_and_sections_that_are_named_like_furniture_stay_in_an_article() {
    let prose = format!("<p>{PROSE}").repeat(3);
    let text = main_of(&format!(
        "<article><header><h1>Flood</h1><p class=byline>By the desk</header>{prose}
        <p>The vote of the council is on <span class=date>3 May</span>.
        <table><tr><th>When<th>Who<tr><td class=date>Monday<td><span class=author>Mayor</span></table>
        <section id=related-work><h2>Related work</h2><p>Little</section></article>"
    ));
    assert!(text.starts_with("# Flood\n\nThe river"), "{text}");
    for part in ["is on 3 May.", "| Monday | Mayor |", "## Related work\n\nLittle"] {
        assert!(text.contains(part), "{part} in {text}");
    }
}

#[test]
fn a_section_of_short_lines_after_the_prose_is_kept() {
    let prose = format!("<p>{PROSE}").repeat(3);
    let text =
        main_of(&format!("<article><div>{prose}</div><h2>Bring</h2><ul><li>Boots</ul></article>"));
    assert!(text.ends_with("## Bring\n\n- Boots\n"), "{text}");
}

#[test]
fn a_post_with_code_loses_its_comments_and_sidebar() {
    let page = format!(
        "<main><article><h1>T</h1><pre>x</pre></article><aside>{PROSE}</aside><div id=comments>{PROSE}</div></main>"
    );
    assert_eq!(main_of(&page), "# T\n\n```\nx\n```\n");
}

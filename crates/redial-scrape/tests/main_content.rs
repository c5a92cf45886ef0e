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

const OWN: &str =
    "Unser Verein pflegt seit vierzig Jahren die alten Obstwiesen am Rand des Dorfes.";

fn times(count: usize, text: &str) -> String {
    format!("<p>{text}</p>").repeat(count)
}

#[track_caller]
fn assert_keeps(page: &str, kept: &[&str], gone: &[&str]) {
    let text = main_of(page);
    assert!(kept.iter().all(|it| text.contains(it)), "{kept:?} in {text}");
    assert!(!gone.iter().any(|it| text.contains(it)), "{gone:?} in {text}");
}

#[test]
fn a_notice_about_cookies_never_takes_the_pages_place() {
    let own = format!("{MENU}<div>{}</div>", times(3, OWN));
    let notice =
        times(9, "This website uses cookies, and you accept them if you go on reading it.");
    for names in ["id=cookiebar", "class=cmplz-body", "class=x7"] {
        assert_keeps(
            &format!("<div {names}>{notice}</div><div>{own}</div>"),
            &["Obst"],
            &["cookies"],
        );
    }
    let recipe =
        times(3, "Bake the cookies for twelve minutes, and let them cool on a rack by the window.");
    assert_keeps(&format!("{MENU}<div class=tag-cookies>{recipe}</div>"), &["Bake"], &["World"]);
}

#[test]
fn a_short_text_is_kept_beside_many_teasers_or_a_longer_text() {
    let teasers = format!("<div><h3><a href=/x>More</a></h3>{}</div>", times(2, PROSE)).repeat(8);
    let own = format!("<div><h1>Obstwiesen</h1>{}</div>", times(3, OWN));
    assert_keeps(&format!("{own}<div>{teasers}</div>"), &["Unser"], &["river"]);
    let beside = format!("<div>{MENU}<div>{}</div></div>", times(30, PROSE));
    assert_keeps(
        &format!("<title>Obstwiesen - Verein</title>{own}{beside}"),
        &["Unser"],
        &["World"],
    );
}

#[test]
fn a_shops_short_lines_are_kept_beside_its_terms() {
    let lines = "<li>Stainless steel, 18 cm".repeat(12);
    let page = format!(
        "<title>Chef's knife | Shop</title><nav>{MENU}</nav><div><h1>Chef's knife</h1><ul>{lines}</ul></div><div>{}</div>",
        times(4, PROSE)
    );
    assert_keeps(&page, &["# Chef's knife", "Stainless"], &["World"]);
}

#[test]
fn content_is_kept_whatever_its_boxes_are_called() {
    let widgets = format!("<div class=builder-widget>{}</div>", times(1, OWN)).repeat(4);
    let footer = format!("<footer><div class=widget>{}</div></footer>", times(3, PROSE));
    assert_keeps(&format!("{MENU}<div>{widgets}</div>{footer}"), &["Unser"], &["river", "World"]);
    let body =
        format!("<div class=share-area><div class=entry-content>{}</div></div>", times(4, OWN));
    assert_keeps(&format!("{MENU}{body}<div>{}</div>", times(5, PROSE)), &["Unser"], &[]);
}

#[test]
fn a_small_part_that_nothing_points_to_is_doubted() {
    let boxes =
        ["sidebar", "gallery", "meta"].map(|it| format!("<div class={it}>{}</div>", times(4, OWN)));
    let page = format!("<nav>{MENU}</nav>{}<div>{}</div>", boxes.concat(), times(3, PROSE));
    assert_keeps(&page, &["Unser", "river"], &["World"]);
}

#[test]
fn answers_are_kept_though_they_are_marked_as_comments() {
    let replies =
        format!("<div class=comment>{}<button>Vote</button></div>", times(3, OWN)).repeat(2);
    for (opening, replies) in [
        (format!("<div>{}</div>", times(5, PROSE)), replies.clone()),
        (
            format!("<div class=question>{}</div>", times(9, PROSE)),
            format!("<div id=comments>{replies}</div>"),
        ),
    ] {
        let page = format!("{MENU}<div><h1>Why?</h1>{opening}{replies}</div>");
        assert_keeps(&page, &["river", "Unser"], &["Vote", "World"]);
        assert_eq!(main_of(&page).matches("Unser").count(), 6);
    }
    let post =
        format!("<div class=post-body>{}</div><div id=comments>{replies}</div>", times(5, PROSE));
    assert_keeps(&post, &["river"], &["Unser"]);
    let answered = format!(
        "{post}<div class=comments><div class=comment><p class=comment-answer>{OWN}</div></div>"
    );
    assert_keeps(&answered, &["river"], &["Unser"]);
}

#[test]
fn a_manual_that_marks_no_main_part_is_found_by_its_permalinks() {
    let page = format!(
        "<div class=body><div class=section id=sharing><h1>Sharing<a href=#sharing>¶</a></h1>
        <ul><li><a href=/i>Install</a></ul><dl><dt>share()<a href=#f>¶</a><dd>{OWN}</dl></div></div><div>{MENU}</div>"
    );
    assert_keeps(&page, &["# Sharing", "Install", "share()"], &["World"]);
}

#[test]
fn an_article_keeps_its_lead_and_loses_its_small_print() {
    let page = format!(
        "<title>The flood</title><article><header><h1>The flood</h1><p class=teaser>{OWN} {OWN}</header>
        <div><p>3 May, 09:01</p>{}<p><img src=/i><em>The bridge</em><p>Foto: dpa<p>Anzeige<p>© The Paper<p>Filed under <a href=/w>Weather and climate</a>
        <h3>Related posts</h3><p>{OWN}!</div></article>",
        times(12, PROSE)
    );
    let expected = format!("# The flood\n\n{OWN} {OWN}\n\n{}", format!("{PROSE}\n\n").repeat(12));
    assert_eq!(main_of(&page).trim_end(), expected.trim_end());
}

#[test]
fn an_article_keeps_its_subtitle_and_a_last_section_in_another_box() {
    let page = format!(
        "<article><h1>The flood</h1><h2>A night to remember</h2><div>{}</div>{MENU}<div>{}</div></article>",
        times(30, PROSE),
        times(3, OWN)
    );
    assert_keeps(&page, &["# The flood\n\n## A night", "Unser"], &["World"]);
}

#[test]
fn what_a_script_would_show_of_an_empty_page_is_read() {
    assert_keeps(
        &format!("Loading<div style='display: none'>{}</div>", times(3, OWN)),
        &["Unser"],
        &[],
    );
    let data =
        format!(r#"{{"@graph":[{{"headline":"Wiesen","articleBody":"{OWN}\n{OWN} {OWN}"}}]}}"#);
    let page = format!("<script type=application/ld+json>{data}</script><div id=app>Loading</div>");
    assert_eq!(main_of(&page), format!("# Wiesen\n\n{OWN}\n\n{OWN} {OWN}\n"));
    let page = format!("{}<div hidden>{}</div>", times(3, PROSE), times(30, OWN));
    assert_keeps(&page, &["river"], &["Unser"]);
}

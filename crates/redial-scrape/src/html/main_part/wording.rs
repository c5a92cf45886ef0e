//! Recognises boilerplate by its text, for blocks whose class names do not mark it.

/// Text that mentions cookies is a consent notice only if it has one of these too.
const CONSENT_WORDS: [&str; 9] = [
    "accept",
    "akzept",
    "browser",
    "consent",
    "datenschutz",
    "einwillig",
    "privacy",
    "webs",
    "zustimm",
];

/// What stands alone above an advertisement or a row of buttons.
const LABELS: &str = "ad|advert|advertisement|anzeige|gefällt mir|like this|publicidad|publicité|share|share this|\
    sponsored|teilen|teilen mit|werbung";

/// The headings of what comes after an article.
const CLOSING_LABELS: &str = "ähnliche artikel|ähnliche beiträge|comments|das könnte dich auch interessieren|\
    das könnte sie auch interessieren|kommentar verfassen|kommentare|leave a comment|leave a reply|mehr zum thema|\
    related|related articles|related posts|related stories|schreibe einen kommentar|you may also like|\
    you might also like";

/// A short line with one of these and a link asks the reader to stay in touch.
const APPEALS: [&str; 4] = ["abonnier", "follow us", "newsletter", "subscribe"];

/// How a picture's credit starts.
const CREDITS: [&str; 6] = ["bild:", "foto:", "fotos:", "image:", "photo:", "photos:"];

/// Text of fewer bytes than this counts as a line, and not as a paragraph.
pub(super) const LONGEST_LINE: usize = 120;

/// No label is longer, in bytes.
const LONGEST_LABEL: usize = 40;

#[derive(Clone, Copy, Default)]
pub(super) struct Wording {
    pub(super) is_about_consent: bool,
    /// It has a copyright sign, or names who made a picture.
    pub(super) has_credit: bool,
    pub(super) has_appeal: bool,
    pub(super) is_label: bool,
    pub(super) is_closing_label: bool,
    pub(super) has_time_of_day: bool,
    pub(super) ends_sentence: bool,
}

impl Wording {
    /// Adds the next piece of the block's text.
    pub(super) fn read(&mut self, text: &str, is_first: bool) {
        let text = text.trim();
        if text.is_empty() {
            return;
        }
        if text.contains("ookie") {
            let text = text.to_ascii_lowercase();
            self.is_about_consent |= CONSENT_WORDS.iter().any(|word| text.contains(word));
        }
        if text.len() < LONGEST_LINE {
            let text = text.to_ascii_lowercase();
            self.has_credit |= is_first && CREDITS.iter().any(|start| text.starts_with(start));
            self.has_appeal |= APPEALS.iter().any(|word| text.contains(word));
        }
        self.has_credit |= text.contains('©') || text.contains('ⓒ');
        let label = (is_first && text.len() <= LONGEST_LABEL).then(|| text.to_lowercase());
        let label = label.as_deref().map(|it| it.trim_end_matches([':', '.', '…', ' ']));
        let is_among =
            |labels: &str| label.is_some_and(|label| labels.split('|').any(|it| it == label));
        (self.is_label, self.is_closing_label) = (is_among(LABELS), is_among(CLOSING_LABELS));
        self.has_time_of_day |= text.match_indices(':').any(|(at, _)| {
            let is_digit = |at: Option<usize>| {
                at.and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_digit)
            };
            [at.checked_sub(1), Some(at + 1), Some(at + 2)].into_iter().all(is_digit)
        });
        self.ends_sentence = text.ends_with(['.', '!', '?', '…', '。', '"', '”', '“', '»', '«']);
    }
}

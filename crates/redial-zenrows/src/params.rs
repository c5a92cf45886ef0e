use std::collections::BTreeMap;
use std::time::Duration;

/// The query parameters of a request. They are checked against the API's rules when it is sent.
///
/// ```
/// use redial_zenrows::Params;
///
/// let params = Params::new().premium_proxy(true).proxy_country("DE").set("brand_new", "1");
/// assert_eq!(params.get("proxy_country"), Some("de"));
/// assert!(params.check().is_ok());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Params(BTreeMap<String, String>);

/// What a page is converted to. Without one, it comes as HTML.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResponseType {
    /// Markdown.
    Markdown,
    /// Text with no markup.
    Plaintext,
    /// A PDF of the rendered page.
    Pdf,
}

/// The image format of a screenshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScreenshotFormat {
    /// PNG, the default.
    Png,
    /// JPEG.
    Jpeg,
}

/// The field names that Extract gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExtractMode {
    /// The API's choice, which is the site's own names.
    Auto,
    /// The site's own names.
    Native,
    /// A schema shared between sites.
    Standard,
}

/// Setters whose parameter has the method's name.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $text:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $value: $type) -> Self {
            self.set(stringify!($name), $text)
        }
    )*};
}

impl Params {
    /// No parameters.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets any parameter, including one that is newer than this crate.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    /// Takes a parameter out.
    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    /// A parameter's value as it is sent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Every name and value, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether a parameter is set to anything but `false`, `0` or nothing.
    pub fn is_on(&self, name: &str) -> bool {
        let is_off =
            |value: &str| ["", "0", "false"].iter().any(|it| it.eq_ignore_ascii_case(value));
        self.get(name).is_some_and(|value| !is_off(value.trim()))
    }

    /// Whether `allowed_status_codes` lists this status.
    pub(crate) fn allows_status(&self, status: http::StatusCode) -> bool {
        let listed = self.get("allowed_status_codes").unwrap_or_default();
        listed.split(',').any(|code| code.trim() == status.as_str())
    }

    /// `mode=auto`: the API escalates by itself and bills only the setup that worked.
    pub fn auto_mode(self) -> Self {
        self.set("mode", "auto")
    }

    /// Adds `mode=auto` unless a mode, rendering or premium proxies are already chosen.
    pub(crate) fn auto_mode_unless_forced(self) -> Self {
        if self.leaves_mode_open() { self.auto_mode() } else { self }
    }

    pub(crate) fn leaves_mode_open(&self) -> bool {
        !(self.is_on("js_render") || self.is_on("premium_proxy") || self.get("mode").is_some())
    }

    setters! {
        /// Renders the page in a headless browser (5 credits).
        js_render(on: bool) => on;
        /// Uses residential addresses (10 credits, or 25 with rendering).
        premium_proxy(on: bool) => on;
        /// The two-letter country of the proxy.
        proxy_country(code: &str) => code.to_ascii_lowercase();
        /// A JSON array of things to do in the browser.
        js_instructions(json: &str) => json;
        /// Returns the HTML, the page's own requests and the instructions' report as JSON.
        json_response(on: bool) => on;
        /// Waits up to 30 s after the page has loaded.
        wait(wait: Duration) => wait.as_millis();
        /// Waits until this CSS selector matches.
        wait_for(selector: &str) => selector;
        /// Kinds of resource that the browser does not load, such as `image` or `font`.
        block_resources(kinds: &[&str]) => kinds.join(",");
        /// Converts the page.
        response_type(to: ResponseType) => match to {
            ResponseType::Markdown => "markdown",
            ResponseType::Plaintext => "plaintext",
            ResponseType::Pdf => "pdf",
        };
        /// A JSON object from field names to CSS selectors.
        css_extractor(json: &str) => json;
        /// Kinds of data to return, such as `links` or `tables`, or `*` for all.
        outputs(kinds: &[&str]) => kinds.join(",");
        /// Returns what the generic parser finds, as JSON.
        autoparse(on: bool) => on;
        /// Returns the page's data as Extract understands it.
        extract(mode: ExtractMode) => match mode {
            ExtractMode::Auto => "auto",
            ExtractMode::Native => "native",
            ExtractMode::Standard => "standard",
        };
        /// The dotted names of the fields that Extract keeps.
        extract_fields(names: &[&str]) => names.join(",");
        /// Returns a picture of the page.
        screenshot(on: bool) => on;
        /// Makes the screenshot show the whole page.
        screenshot_fullpage(on: bool) => on;
        /// Makes the screenshot show one element.
        screenshot_selector(selector: &str) => selector;
        /// The screenshot's format.
        screenshot_format(format: ScreenshotFormat) => match format {
            ScreenshotFormat::Png => "png",
            ScreenshotFormat::Jpeg => "jpeg",
        };
        /// A JPEG screenshot's quality, from 1 to 100.
        screenshot_quality(quality: u8) => quality;
        /// Keeps one exit address for up to ten minutes.
        session_id(id: u32) => id;
        /// Relays the request's headers to the target. Adding a header sets it.
        custom_headers(on: bool) => on;
        /// Returns the target's status in place of 422.
        original_status(on: bool) => on;
        /// Error statuses of the target whose page is returned, and charged, as a success.
        allowed_status_codes(codes: &[u16]) =>
            codes.iter().map(u16::to_string).collect::<Vec<_>>().join(",");
        /// The browser window's width in pixels.
        window_width(pixels: u32) => pixels;
        /// The browser window's height in pixels.
        window_height(pixels: u32) => pixels;
        /// The kind of device that the browser poses as.
        device(name: &str) => name;
    }
}

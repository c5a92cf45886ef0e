//! The cookies of one chain of redirects.

use http::HeaderMap;
use http::header::{COOKIE, SET_COOKIE};
use url::Url;

use crate::exchange::Message;
use crate::parse_header;

/// A cookie goes back only to the host and port that set it, whatever its `Domain` says.
#[derive(Default)]
pub(crate) struct Jar(Vec<Cookie>);

struct Cookie {
    from: Url,
    name: String,
    /// `None` if it was deleted.
    value: Option<String>,
    is_secure: bool,
}

/// As many as a browser must keep for one site.
const MOST_COOKIES: usize = 50;

impl Jar {
    pub(crate) fn keep(&mut self, from: &Url, headers: &HeaderMap) {
        let lines = headers.get_all(SET_COOKIE).into_iter().filter_map(|it| it.to_str().ok());
        for new in lines.filter_map(|line| Cookie::parse(line, from)).take(MOST_COOKIES) {
            self.0.retain(|old| old.name != new.name || !old.is_for(from));
            self.0.push(new);
        }
    }

    /// Adds the stored cookies to a request, replacing any of the caller's with the same name.
    pub(crate) fn add_to(&self, Message { url, headers, .. }: &mut Message) {
        let may_go =
            |cookie: &&Cookie| cookie.is_for(url) && (!cookie.is_secure || url.scheme() == "https");
        let own: Vec<_> = self.0.iter().filter(may_go).collect();
        if own.is_empty() {
            return;
        }
        let given = headers.get_all(COOKIE).into_iter().filter_map(|it| it.to_str().ok());
        let given = given.flat_map(|line| line.split(';')).map(str::trim);
        let kept =
            given.filter(|pair| own.iter().all(|it| pair.split('=').next() != Some(&it.name)));
        let set = own.iter().filter_map(|it| Some(format!("{}={}", it.name, it.value.as_ref()?)));
        let pairs: Vec<_> = kept.map(str::to_owned).chain(set).collect();
        headers.remove(COOKIE);
        headers.extend(
            parse_header(COOKIE.as_str(), pairs.join("; ")).ok().filter(|_| !pairs.is_empty()),
        );
    }
}

impl Cookie {
    fn parse(line: &str, from: &Url) -> Option<Self> {
        let (pair, attributes) = line.split_once(';').unwrap_or((line, ""));
        let (name, value) = pair.split_once('=')?;
        let has =
            |wanted: &str| attributes.split(';').any(|it| it.trim().eq_ignore_ascii_case(wanted));
        Some(Self {
            from: from.clone(),
            name: name.trim().to_owned(),
            value: (!has("max-age=0")).then(|| value.trim().to_owned()),
            is_secure: has("secure"),
        })
    }

    fn is_for(&self, url: &Url) -> bool {
        (self.from.host(), self.from.port()) == (url.host(), url.port())
    }
}

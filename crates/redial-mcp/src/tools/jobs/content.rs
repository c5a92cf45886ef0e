//! As much of a stored page as the caller asks for.

use redial::{Response, Streaming};

use super::failure::Failure;
use super::{Asked, Reply};
use crate::tools::outcome::{SMALL_PAGE, start_of};
use crate::tools::scrape::binary_type;

const USUAL_CHARS: usize = 20_000;

pub(super) enum Content {
    Text(Reply),
    /// With its media type.
    Binary(String),
}

pub(super) async fn read(
    asked: &Asked<'_>,
    mut response: Response<Streaming>,
) -> Result<Content, Failure> {
    let max_chars = asked.number("max_chars").unwrap_or(USUAL_CHARS);
    // Room for one more character, which shows that the text was cut.
    let (mut body, enough) = (Vec::new(), (max_chars + 1) * size_of::<char>());
    while body.len() < enough
        && let Some(chunk) = response.chunk().await?
    {
        match &asked.call.means.memory {
            Some(memory) if body.len() > SMALL_PAGE => {
                memory.extend(&mut body, &chunk, enough).await
            }
            _ => body.extend_from_slice(&chunk),
        }
    }
    if let Some(label) = binary_type(response.header("content-type"), &body) {
        return Ok(Content::Binary(label.to_owned()));
    }
    let text = String::from_utf8_lossy(&body);
    let (start, is_cut) = start_of(&text, max_chars);
    let note =
        is_cut.then(|| format!("Cut at {max_chars} characters. A larger max_chars gives more."));
    Ok(Content::Text(Reply::Blocks([start.to_owned()].into_iter().chain(note).collect())))
}

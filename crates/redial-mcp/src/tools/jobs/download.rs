//! `crawl_download`, the one tool that writes a file. A model chooses its path.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use redial_journal::Draft;
use serde_json::json;

use super::failure::Failure;
use super::{Asked, Replied, fields};

/// Where ZenRows' own server keeps them, below the home folder.
const FOLDER: &str = ".zenrows/crawls";

pub(super) async fn crawl_download(asked: &Asked<'_>) -> Replied {
    let url = asked.crawl().download_url()?;
    if asked.call.means.is_hosted {
        return instructions(asked, url.as_str()).await;
    }
    let usual = format!("{}.jsonl", asked.required("crawl_id"));
    let path = within_folder(asked.text("path").unwrap_or(&usual))?;
    if path.exists() && !asked.is_on("overwrite") {
        let message = format!("{} exists; give another path, or overwrite", path.display());
        return Err(Failure::Own("FILE_EXISTS", message));
    }

    let mut response = asked.crawl().download().await?;
    let cannot = |error: io::Error| bad_path(format!("cannot write {}: {error}", path.display()));
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot)?;
    let mut draft = Draft::new(&path).map_err(cannot)?;
    let (mut lines, mut bytes, mut is_line_open) = (0, 0, false);
    while let Some(chunk) = response.chunk().await? {
        draft.write_all(&chunk).map_err(cannot)?;
        lines += chunk.iter().filter(|byte| **byte == b'\n').count();
        bytes += chunk.len();
        is_line_open = chunk.last().map_or(is_line_open, |byte| *byte != b'\n');
    }
    draft.commit(false).map_err(cannot)?;
    let (status, lines) = (response.header("x-crawl-status"), lines + usize::from(is_line_open));
    fields([json!({
        "status": status, "partial": status == Some("running"),
        "path": path.to_string_lossy(), "lines": lines, "bytes": bytes,
    })])
}

async fn instructions(asked: &Asked<'_>, url: &str) -> Replied {
    let status = asked.crawl().get().await?.status;
    let url = url.replace('\'', "%27");
    let command = format!("curl --fail -H \"X-API-Key: $ZENROWS_API_KEY\" -o crawl.jsonl '{url}'");
    let partial = !status.has_ended();
    fields([
        json!({ "status": status, "partial": partial, "download_url": url, "command": command }),
    ])
}

fn within_folder(given: &str) -> Result<PathBuf, Failure> {
    let home = env::home_dir().ok_or_else(|| bad_path("the server has no home folder".into()))?;
    let mut path = home.join(FOLDER);
    let outside = || bad_path(format!("path must name a file within ~/{FOLDER}, through no link"));
    let given = Path::new(given).strip_prefix("~").map_or(given.into(), |rest| home.join(rest));
    for part in given.strip_prefix(&path).unwrap_or(&given).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) if !path.join(name).is_symlink() => path.push(name),
            _ => return Err(outside()),
        }
    }
    if path == home.join(FOLDER) || path.is_dir() { Err(outside()) } else { Ok(path) }
}

fn bad_path(message: String) -> Failure {
    Failure::Own("INVALID_PATH", message)
}

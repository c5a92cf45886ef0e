use std::sync::Arc;
use std::time::Duration;

use http::Method;
use redial::{Client, Hooks, InvalidInput};
use redial_zenrows::{Params, ZenRows};

use crate::reading::Reading;
use crate::robots::Robots;
use crate::{Job, Page};

/// Gets pages by one route.
#[derive(Clone, Debug)]
pub struct Scraper(Route);

#[derive(Clone, Debug)]
enum Route {
    ZenRows(ZenRows),
    Direct(Client, Option<Arc<Robots>>),
}

impl Scraper {
    /// Gets pages through ZenRows.
    pub fn zenrows(zenrows: ZenRows) -> Self {
        Self(Route::ZenRows(zenrows))
    }

    /// Gets pages straight from their sites.
    pub fn direct(client: Client) -> Self {
        Self(Route::Direct(client, None))
    }

    /// Like [`direct`](Self::direct), but sends no request that a site's `robots.txt` forbids, and
    /// keeps its `Crawl-delay`. `on_delay` is told of each site that has one.
    pub fn obeying_robots(client: Client, on_delay: fn(&str, Duration)) -> Self {
        Self(Route::Direct(client.clone(), Some(Robots::new(client, on_delay).into())))
    }

    /// The ZenRows client, unless it goes straight to the sites.
    pub fn as_zenrows(&self) -> Option<&ZenRows> {
        if let Route::ZenRows(zenrows) = &self.0 { Some(zenrows) } else { None }
    }

    /// Whether it goes straight to the sites.
    pub fn is_direct(&self) -> bool {
        matches!(self.0, Route::Direct(..))
    }

    /// The client underneath, for its [`stats`](Client::stats).
    pub fn engine(&self) -> &Client {
        match &self.0 {
            Route::ZenRows(zenrows) => zenrows.engine(),
            Route::Direct(client, _) => client,
        }
    }

    /// Checks that this route can do all that the job asks.
    ///
    /// # Errors
    ///
    /// Names the first thing that it cannot do.
    pub fn check(&self, job: &Job) -> Result<(), InvalidInput> {
        match &self.0 {
            Route::ZenRows(zenrows) => zenrows_request(zenrows, job, "http://localhost")?.check(),
            Route::Direct(..) => Reading::of(job).map(drop),
        }
    }

    /// Does the job for one URL.
    ///
    /// # Errors
    ///
    /// If the job or the URL is bad, or there is no response. An error status is not an error.
    pub async fn get(&self, job: &Job, url: &str, hooks: Hooks) -> Result<Page, redial::Error> {
        match &self.0 {
            Route::ZenRows(zenrows) => {
                let request = zenrows_request(zenrows, job, url)?.hooks(hooks);
                let reading = Reading::of_main(job)?.zip(redial::parse_url(url).ok());
                let response = request.stream().await?;
                // Boxed, to keep the future small while it waits for the response.
                Ok(Box::pin(Page::from_zenrows(response, reading)).await)
            }
            Route::Direct(client, robots) => {
                let reading = Reading::of(job)?;
                let mut request = client.request(job.method.clone(), url);
                if let Some(body) = job.body.clone() {
                    request = request.header("content-type", "application/x-www-form-urlencoded");
                    request = request.body(body);
                }
                if let Some(robots) = robots.clone() {
                    request =
                        request.vetted_by(move |url| Box::pin(robots.clone().vet(url.clone())));
                }
                let request = request.headers(job.headers.clone()).hooks(hooks);
                let request = request.compression(!job.raw).resumable(true).cookies(true);
                let request = match job.partial.clone().filter(|_| reading.is_none()) {
                    Some(partial) => request.continuing(partial),
                    None => request,
                };
                let response = request.stream().await?;
                Ok(Box::pin(Page::from_site(response, reading)).await)
            }
        }
    }
}

fn zenrows_request(
    zenrows: &ZenRows,
    job: &Job,
    url: &str,
) -> Result<redial_zenrows::Request, InvalidInput> {
    let body = || job.body.clone().unwrap_or_else(|| "".into());
    let request = match job.method {
        _ if job.raw => {
            return Err(InvalidInput::new(
                "ZenRows decodes every page; get the raw bytes directly",
            ));
        }
        Method::GET if job.body.is_some() => {
            return Err(InvalidInput::new("ZenRows relays no body with a GET; use POST or PUT"));
        }
        Method::GET if job.extract => zenrows.extract(url).auto_mode(job.auto_mode),
        Method::GET => zenrows.fetch(url).auto_mode(job.auto_mode),
        // No auto mode: it tries several setups, and each might repeat the write at the site.
        Method::POST => zenrows.post(url, body()),
        Method::PUT => zenrows.put(url, body()),
        ref other => {
            let problem = format!("ZenRows relays only GET, POST and PUT; send a {other} directly");
            return Err(InvalidInput::new(problem));
        }
    };
    let mut params = job.params.clone();
    if Reading::of_main(job)?.is_some() {
        let others = job.params.iter().filter(|(name, _)| *name != "response_type");
        params = others.fold(Params::new(), |params, (name, value)| params.set(name, value));
    }
    Ok(request.params(params).headers(job.headers.clone()).fallback(job.fallback))
}

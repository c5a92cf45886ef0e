//! One call and its fate: `cargo run -p redial --example call -- URL`.

#[tokio::main]
async fn main() -> Result<(), redial::Error> {
    let url = std::env::args().nth(1).unwrap_or("https://example.com".into());
    let response = redial::Client::new().get(url).send().await?;

    let report = response.report();
    println!("{}: {} after {} attempts", response.status(), report.fate(), report.attempts().len());
    Ok(())
}

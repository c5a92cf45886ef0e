//! `send --dry-run`, which checks the rows and says what they will take.

use std::ops::ControlFlow;
use std::time::Duration;

use redial::{Charge, Client, Price};
use redial_bulk::send::{Reply, Request, Sender};
use redial_bulk::{Event, Input, Run};

use crate::bulk::{dollars, roughly};
use crate::console::note;
use crate::exit::Exit;

#[derive(Debug, Default)]
struct Forecast {
    good: u64,
    bad: u64,
    /// The rows that name no maximum of output.
    unbounded: u64,
    input: Charge,
    most_output: Charge,
    /// By the declared rates of requests, and by those of tokens.
    times: [Duration; 2],
}

pub(super) async fn run(client: Client, input: Input<Request>, price: Option<Price>) -> Exit {
    let mut forecast = Forecast::default();
    let count = |event: Event<'_, Reply>| {
        forecast.bad += u64::from(!matches!(event, Event::Called { .. }));
        match event {
            Event::Called { record, .. } => forecast.add(record),
            Event::BadRow { line, row, .. } => note!("line {line}: {}", row.problem),
            Event::Unreadable(error) => note!("cannot read the rest of --input: {error}"),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    Run::new(Sender::new(client).dry_run(true)).finish(input, count).await;
    forecast.tell(price);
    if forecast.bad == 0 { Exit::Success } else { Exit::Failed }
}

impl Forecast {
    fn add(&mut self, row: &Reply) {
        let estimate = row.estimate().unwrap_or_default();
        self.good += 1;
        self.unbounded += u64::from(estimate.most_output_tokens.is_none());
        self.input += Charge::of_tokens(estimate.input_tokens, 0);
        self.most_output += Charge::of_tokens(0, estimate.most_output_tokens.unwrap_or(0));
        for (sum, time) in self.times.iter_mut().zip(row.times()) {
            *sum = sum.saturating_add(time);
        }
    }

    fn tell(&self, price: Option<Price>) {
        let Self { good, bad, unbounded, input, most_output, times } = *self;
        if input.tokens() > 0 {
            let out = |most: String| match unbounded {
                0 => format!("up to {most} out"),
                _ => "no bound on what comes out".to_owned(),
            };
            note!(
                "tokens: about {} in, and {}",
                input.tokens(),
                out(most_output.tokens().to_string())
            );
            if price.is_some() {
                let [input, output] = [input, most_output].map(|it| dollars(it.usd(price)));
                note!("cost: about {input} in, and {}", out(output));
            }
            if unbounded > 0 {
                note!("rows that name no maximum of output: {unbounded}");
            }
        }
        if let Some(time) = times.into_iter().max().filter(|it| !it.is_zero()) {
            note!("time at the declared rate: about {}", roughly(time));
        }
        note!("nothing was sent: good rows {good}, bad rows {bad}");
    }
}

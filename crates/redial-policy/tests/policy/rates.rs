use std::time::Duration;

use proptest::prelude::*;
use redial_policy::{Pacer, Policy, Rate};

/// When each request goes, if it is wanted so many milliseconds after the one before.
fn times(rates: &[&str], pauses: impl IntoIterator<Item = u64>) -> Vec<Duration> {
    let rates: Vec<Rate> = rates.iter().map(|rate| rate.parse().unwrap()).collect();
    let policy = Policy::standard().into_builder().rates(rates).build().unwrap();
    let (mut pacer, mut now) = (Pacer::new(&policy), Duration::from_secs(1));
    let send = |pause| {
        now = (now + Duration::from_millis(pause)).max(pacer.due(0));
        pacer.sent(now, 0, 1);
        now
    };
    pauses.into_iter().map(send).collect()
}

#[test]
fn rates_are_read_as_people_write_them() {
    for (text, meaning) in [
        ("3/s", "3/s"),
        ("500/M", "500/m"),
        ("30 / 6s", "30/6s"),
        ("9/hour", "9/h"),
        ("1/2d", "1/172800s"),
    ] {
        assert_eq!(text.parse::<Rate>().unwrap().to_string(), meaning);
    }
    for text in ["3", "3/", "/s", "0/s", "-1/s", "1.5/s", "3/0s", "3/6", "3/-1s", "1/999999h"] {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
}

#[test]
fn the_shortest_period_spaces_requests_and_a_longer_one_allows_a_burst() {
    let times = times(&["10/s", "50/h"], [0; 51]);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(100)));
    assert_eq!((times[49] - times[0]).as_secs(), 5);
    assert!((3600..3606).contains(&(times[50] - times[0]).as_secs()));
}

proptest! {
    #[test]
    fn no_window_holds_more_than_its_tokens(costs in prop::collection::vec(0_u64..=1000, 300)) {
        let policy = Policy::standard().into_builder().token_rates(["1000/s".parse().unwrap()]);
        let (mut pacer, mut now, mut sent) = (Pacer::new(&policy.build().unwrap()), Duration::ZERO, Vec::new());
        for cost in costs {
            now = now.max(pacer.due(cost));
            pacer.sent(now, cost, 1);
            sent.push((now, cost));
            let recent = sent.iter().filter(|(at, _)| now - *at <= Duration::from_secs(1));
            prop_assert!(recent.map(|(_, cost)| cost).sum::<u64>() <= 1000);
        }
    }

    #[test]
    fn no_window_holds_more_than_its_rate(
        counts in [1_usize..20, 1_usize..200],
        pauses in prop::collection::vec(prop_oneof![9 => Just(0), 1 => 0_u64..3000], 500),
    ) {
        let times = times(&[&format!("{}/s", counts[0]), &format!("{}/m", counts[1])], pauses);
        for (count, seconds) in counts.into_iter().zip([1, 60]) {
            prop_assert!(times.windows(count + 1).all(|run| run[count] - run[0] > Duration::from_secs(seconds)));
        }
    }
}

#[test]
fn pictures_and_uploads_are_not_counted_as_text() {
    let estimate = |kind: &str, text: String| {
        let headers = [(http::header::CONTENT_TYPE, kind.parse().unwrap())].into_iter().collect();
        let body = format!(r#"{{"max_tokens":100,"in":"{text}"}}"#);
        Policy::standard().estimate(&"http://a.test".parse().unwrap(), &headers, body.as_bytes())
    };
    assert_eq!(estimate("application/json", "two ".repeat(50_000)), 50_107);
    assert_eq!(estimate("application/json", "iV+/".repeat(50_000)), 1131);
    assert_eq!(estimate("multipart/form-data; boundary=a", "two ".repeat(50_000)), 100);
}

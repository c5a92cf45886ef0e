use redial::{Cause, Policy, Stop};
use redial_testkit::{Reply, Server};

use crate::{builder, quick};

#[tokio::test]
async fn loopback_is_refused_by_number_and_by_name_without_a_connection() {
    let server = Server::start([Reply::ok("private")]);
    let client = builder(quick(Policy::standard())).public_addresses_only(true).build().unwrap();
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let error = client
            .get(format!("http://{host}:{}/", server.address().port()))
            .send()
            .await
            .unwrap_err();
        assert_eq!(
            (error.cause(), error.report().stop()),
            (Cause::PrivateAddress, Stop::Permanent)
        );
        assert!(error.to_string().ends_with("is not a public address"), "{error}");
    }
    assert_eq!(server.connections(), 0);
}

//! `/healthz` when all is not well.

use super::Site;
use crate::support::{Port, Volume, encode};

#[test]
#[ignore = "needs root"]
fn a_disk_that_takes_no_writes_is_unhealthy_until_it_does() {
    let (volume, port) = (Volume::new(128 << 20), Port::reserve());
    let server = volume.serve(&["--http-port", &port.number().to_string()]);
    let site = Site { server, port };
    let mut client = site.server.client();
    let response = volume.while_frozen(|| {
        // A batch this large is written on a thread, so the event loop goes on answering.
        client.send_raw(&encode(&["XADD", "s", "1-0", "f", &"v".repeat(1 << 20)]));
        let mut responses = std::iter::repeat_with(|| site.get("/healthz")).take(10_000);
        responses.find(|response| response.status != 200).unwrap()
    });
    assert_eq!(response.status, 503);
    assert!(response.body.contains("not completing writes"));
    assert_eq!(client.receive().text(), "1-0");
    assert_eq!(site.get("/healthz").status, 200);
}

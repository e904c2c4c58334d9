use super::*;

const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'";

#[test]
fn entries_go_once_every_group_has_acknowledged_them() {
    let (mut server, mut client) = with_group("", 5);
    client.run("XGROUP CREATE s slow 0");
    client.run("XPOLICY SET s RETAIN UNACKED");
    read(&mut client, "a");
    client.run("XACK s g 1 3 4 5");
    client.run("XREADGROUP GROUP slow a COUNT 4 NOACK STREAMS s >");
    wait_until("the finished ones go", || stored(&mut client) == [2, 5]);
    let mut client = restarted(&mut server);
    client.run("XGROUP DESTROY s slow");
    wait_until("the slow group's goes", || stored(&mut client) == [2]);
    client.run("XACK s g 2");
    wait_for_len(&mut client, "s", 0);
}

#[test]
fn a_full_stream_pushes_back_until_entries_are_finished() {
    let (_server, mut client) = with_group("", 3);
    client.run("XPOLICY SET s MAX-LEN 3");
    read(&mut client, "a");
    assert!(client.call("XADD s 4 n 4").error().starts_with(OOM));
    client.run("XACK s g 2 3");
    client.run("XADD s 4 n 4");
    assert_eq!(stored(&mut client), [1, 3, 4]);
    client.run("XPOLICY SET s ON-FULL DROP-OLDEST");
    client.run("XADD s 5 n 5");
    assert_eq!(stored(&mut client), [1, 4, 5]);
    client.run("XADD s 6 n 6");
    assert_eq!(stored(&mut client), [4, 5, 6]);
}

#[test]
fn with_no_groups_nothing_is_finished() {
    let (_server, mut client) = with_group("", 2);
    client.run("XGROUP DESTROY s g");
    // Each of these entries is 18 bytes of RESP.
    client.run("XPOLICY SET s RETAIN UNACKED MAX-BYTES 54");
    client.run("XADD s 3 n 3");
    assert!(client.call("XADD s 4 n 4").error().starts_with(OOM));
    client.run("XPOLICY SET s ON-FULL DROP-OLDEST");
    assert!(
        client
            .call(&format!("XADD s 4 n {}", "x".repeat(54)))
            .error()
            .starts_with(OOM)
    );
    assert_eq!(stored(&mut client), [1, 2, 3]);
    client.run("XPOLICY SET s MAX-BYTES 20");
    wait_until("the new limit holds", || stored(&mut client) == [3]);
}

#[test]
fn age_goes_by_the_id_and_spares_nothing_unread() {
    let (_server, mut client) = with_group("", 2);
    client.run("XPOLICY SET s MAX-AGE 50");
    wait_for_len(&mut client, "s", 0);
    client.run("XADD s * n now");
    client.run("XADD s 99999999999999 n future");
    wait_until("only the future is left", || {
        stored(&mut client) == [99_999_999_999_999]
    });
}

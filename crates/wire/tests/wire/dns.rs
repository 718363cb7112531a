use sre_wire::DnsAnswer;

/// An alias, and then an address, both under compressed names.
const REPLY: &[u8] = b"id\x81\x80\0\x01\0\x02\0\0\0\0\x03API\x04test\0\0\x01\0\x01\
    \xc0\x0c\0\x05\0\x01\0\0\0\x09\0\x06\x03cdn\xc0\x10\
    \xc0\x26\0\x01\0\x01\0\0\0\x09\0\x04\xc0\0\x02\x01";

#[test]
fn addresses_bear_the_name_that_was_asked_for() {
    let answer = DnsAnswer::parse(REPLY).unwrap();
    assert_eq!(answer.name, "api.test");
    assert_eq!(answer.addresses, [std::net::IpAddr::from([192, 0, 2, 1])]);
}

#[test]
fn a_damaged_reply_gives_no_address_and_no_name_but_a_plain_one() {
    for end in 0..REPLY.len() {
        assert!(DnsAnswer::parse(&REPLY[..end]).is_none_or(|it| it.addresses.is_empty()));
    }
    for (at, byte) in (0..REPLY.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
        let mut reply = REPLY.to_vec();
        reply[at] = byte;
        let name = DnsAnswer::parse(&reply).map_or_else(String::new, |it| it.name);
        assert!(!name.contains(['<', ' ', '"', '\n', ':']), "{name}");
    }
}

//! Bad input gets an error or a closed connection, and a log line. It harms nothing else.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use kafka_protocol::ResponseError;

use crate::client::{batch_of, frame_of, produce_request};
use crate::server::Home;

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[test]
fn bad_batch_gets_its_error_and_the_connection_goes_on() {
    let home = Home::new();
    let server = home.start(2);
    let mut client = server.connect();
    client.create("t", 1, &[]);
    let mut flipped = batch_of(b"some value");
    *flipped.iter_mut().nth_back(3).unwrap() ^= 1;
    let cases = [
        (flipped, ResponseError::CorruptMessage, "CRC"),
        (batch_of(&vec![0; 2 << 20]), ResponseError::MessageTooLarge, "max.message.bytes"),
    ];
    for (offset, (batch, error, cause)) in cases.into_iter().enumerate() {
        assert_eq!(client.produce(("t", 0), batch).unwrap(), Err(error));
        server.expect_log("t-0", cause);
        assert_eq!(client.append(("t", 0), b"good"), offset);
    }
    assert_eq!(client.read_all(("t", 0)), [b"good"; 2]);
}

#[test]
fn bad_frame_closes_only_its_own_connection() {
    let home = Home::new();
    let server = home.start(1);
    let mut bystander = server.connect();
    bystander.create("t", 1, &[]);
    let produce = frame_of(&produce_request(("t", 0), batch_of(b"never stored")));
    let cut = &produce[..produce.len() - 5];
    // After the size: API, version, correlation id, and a null client id.
    let cases = [
        (((32 << 20) + 1_i32).to_be_bytes().to_vec(), "33554433 bytes is outside the limit"),
        ((-1_i32).to_be_bytes().to_vec(), "-1 bytes is outside the limit"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "is this a Kafka client"),
        (framed(b""), "malformed request"),
        (framed(&cut[4..]), "malformed request"),
        (framed(b"\x03\xe7\0\0\0\0\0\x01\xff\xff"), "API 999 version 0"),
        (framed(b"\0\x01\0\x63\0\0\0\x01\xff\xff"), "Fetch version 99"),
        // Metadata, which claims two thousand million topics.
        (framed(b"\0\x03\0\x01\0\0\0\x01\xff\xff\x7f\xff\xff\xff"), "malformed request"),
        (cut.to_vec(), "ended in the middle of a frame"),
    ];
    for (offset, (bytes, cause)) in cases.iter().enumerate() {
        let mut stream = server.connect().0;
        let peer = format!("{}:", stream.local_addr().unwrap());
        stream.write_all(bytes).unwrap();
        if bytes == cut {
            stream.shutdown(Shutdown::Write).unwrap();
        }
        let answer = stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(answer, Ok(0) | Err(ErrorKind::ConnectionReset)), "{cause}: {answer:?}");
        server.expect_log(&peer, cause);
        assert_eq!(bystander.append(("t", 0), b"good"), offset);
    }
    assert_eq!(bystander.read_all(("t", 0)), vec![b"good"; cases.len()]);
}

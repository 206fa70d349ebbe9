//! What the engine refuses to start with, and what it then says.

use std::fs;
use std::net::TcpListener;

use rustix::process::Signal;

use crate::server::{Home, LOOPBACK, cores};

#[test]
fn second_engine_on_a_directory_is_refused_and_the_first_goes_on() {
    let home = Home::new();
    let server = home.start(1);
    let mut client = server.connect();
    client.create("t", 1, &[]);
    home.expect_refusal(LOOPBACK, 1, &["data is in use by another engine"]);
    assert_eq!(client.append(("t", 0), b"still here"), 0);
}

#[test]
fn unknown_format_is_refused_and_the_data_is_kept() {
    let home = Home::new();
    let server = home.start(1);
    server.connect().create("t", 1, &[]);
    server.connect().append(("t", 0), b"kept");
    server.stop(Signal::TERM);

    let format = home.path("data/format");
    let ours = fs::read(&format).unwrap();
    fs::write(&format, "ackbench data format 99\n").unwrap();
    home.expect_refusal(LOOPBACK, 1, &["data/format", "format 99", "a newer one"]);
    fs::write(&format, ours).unwrap();
    assert_eq!(home.start(1).connect().read_all(("t", 0)), [b"kept"]);
}

#[test]
fn address_beyond_loopback_needs_the_flag() {
    let home = Home::new();
    // The missing file would stop the engine before it binds, should this check ever fail to.
    for listener in ["--kafka 0.0.0.0:0", "--http [::]:0"] {
        let flags = format!("{listener} --config missing.toml");
        home.expect_refusal(&flags, 2, &["not a loopback address", "--allow-unauthenticated"]);
    }
    assert!(!home.path("data").exists());
}

#[test]
fn port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    Home::new().expect_refusal(&format!("--kafka {address}"), 1, &[&format!("cannot listen on {address}")]);
}

#[test]
fn impossible_cores_are_bad_input() {
    let home = Home::new();
    for flag in ["--cores 99999".into(), format!("{0} {0}", cores(1))] {
        home.expect_refusal(
            &format!("{LOOPBACK} {flag}"),
            2,
            &["cannot run on CPUs", "this process may use"],
        );
    }
    home.expect_refusal(&format!("{LOOPBACK} --cores two"), 2, &["--cores", "two"]);
    assert!(!home.path("data").exists());
}

#[test]
fn bad_config_is_refused_with_its_file_line_and_cause() {
    let home = Home::new();
    let flags = format!("{LOOPBACK} --config engine.toml");
    home.expect_refusal(&flags, 2, &["engine.toml", "No such file"]);
    let cases: [(&[u8], &[&str]); 4] = [
        (b"\njournal_mb = 4", &["line 2", "journal_mb", "journal_mib"]),
        (b"journal_mib = 0", &["line 1", "must be from 1 to 4096"]),
        (b"\xef\xbb\xbf# note\r\nspin_us = \"long\"\r\n", &["line 2", "spin_us"]),
        (b"\xff\xfe#\0", &["UTF-8"]),
    ];
    for (text, phrases) in cases {
        fs::write(home.path("engine.toml"), text).unwrap();
        home.expect_refusal(&flags, 2, &[&["engine.toml"], phrases].concat());
    }
}

#[test]
fn config_reads_the_same_with_a_bom_or_crlf() {
    let plain = "journal_mib = 3\n# note\nspin_us = 0\n";
    for text in [plain.into(), format!("\u{feff}{plain}"), plain.replace('\n', "\r\n")] {
        let home = Home::new();
        fs::write(home.path("engine.toml"), &text).unwrap();
        let _server = home.start_with(&format!("{} --config engine.toml", cores(1)));
        assert_eq!(fs::metadata(home.path("data/journals/0.journal")).unwrap().len(), 3 << 20, "{text:?}");
    }
}

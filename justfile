# List the recipes
default:
    @just --list

# Run a profile on a release build
[positional-arguments]
run profile="ack-policies" *flags:
    cargo run --release -- run "$@"

# Run the Rust tests
test:
    cargo test --workspace

# Check formatting and lints
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets --locked -- -D warnings

# Test the engine with kcat, confluent-kafka and kafka-python
interop:
    interop/run

# Run every check, as CI does
ci:
    .ci/run

//! The broker of ackbench.

//! Operators shared by the examples, the tests and the benchmark.

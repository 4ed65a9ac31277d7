//! Benchmarks of seekless, alone and beside other engines.

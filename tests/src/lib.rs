//! What the tests of seekless share.

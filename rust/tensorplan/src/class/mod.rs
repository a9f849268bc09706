//! Types, classes and objects.

//! The namespaces of an unskew store.

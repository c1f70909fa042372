//! The gRPC and JSON front of unskew.

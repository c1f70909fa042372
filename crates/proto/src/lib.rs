//! The protobuf messages and gRPC services of unskew.

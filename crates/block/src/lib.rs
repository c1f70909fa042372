//! The column-wise block format of unskew.

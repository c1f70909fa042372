//! Time-ordered events per series, with automatic splitting of wide buckets.

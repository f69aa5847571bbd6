//! A read that fails condemns no file.

//! A stop on a device too slow for a last check loses nothing.

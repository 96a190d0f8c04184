"""HTTP/2, framed by our own code, as the library `h2` is too slow for a load generator."""

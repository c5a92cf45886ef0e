"""What interop/ and bench/ share: the servers that they start, all on loopback."""

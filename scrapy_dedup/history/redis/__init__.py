"""The Redis store: one server, a Sentinel set or a cluster."""

"""The Python API: the engine behind a `with` block, plain or async."""

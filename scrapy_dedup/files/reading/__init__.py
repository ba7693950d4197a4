"""From files to records. `feed` is the way in.

A `source` cuts a file into `blocks`, a CSV or JSON reader parses each block, and `workers` share
that work between processes.
"""

"""Feed files: records in and out, and the questions that need a whole data set."""

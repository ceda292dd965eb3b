"""Data, references and child processes that several test folders share."""

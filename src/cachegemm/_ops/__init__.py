"""The public operations. Each checks its arguments, and hands the work to a backend."""

"""The C library, as callers in other languages see it."""

"""Runs the command line as `python -m cachegemm`."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())

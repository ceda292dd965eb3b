"""What the examples share: their size from the command line, and a rough timing beside numpy."""

import argparse
import time


def size_argument(description: str, meaning: str, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("size", nargs="?", type=int, default=default, help=f"{meaning} ({default})")
    return parser.parse_args().size


def _best_of_three(function):
    time.sleep(0.2)  # lets the other library's spinning threads go to sleep
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def compare(title: str, with_cachegemm, with_numpy):
    """Print the time of each function, and return their two results."""
    ours, our_time = _best_of_three(with_cachegemm)
    numpys, numpy_time = _best_of_three(with_numpy)
    print(
        f"{title}: cachegemm {our_time * 1e3:.2f} ms, numpy {numpy_time * 1e3:.2f} ms "
        f"({numpy_time / our_time:.1f}x)"
    )
    return ours, numpys

"""Runs at the start of every Python that inherits the environment of `cachegemm run`.

That may be another installation or an old version, so this file keeps to what all understand.
"""

import os
import sys


def _start():
    # type: () -> object
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    wanted = os.environ.get("_CACHEGEMM_RUN", "").split("\n", 3)
    if wanted[-1] == str(sys.hexversion) + " " + os.path.normcase(sys.prefix):
        from _cachegemm_run import watch

        watch.start(*wanted[:3])
    # Let the sitecustomize that this one hides take its place. If there is none, the ImportError
    # tells `site` just that.
    own = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
    return own


_start()

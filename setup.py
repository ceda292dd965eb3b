"""Hands build.py to setuptools; pyproject.toml has no key for a cffi module."""

import runpy

from setuptools import setup

setup(
    cffi_modules=["build.py:ffibuilder"],
    cmdclass={"build_ext": runpy.run_path("build.py")["BuildCore"]},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

"""Hands build.py to setuptools; pyproject.toml has no key for a cffi module."""

import runpy

from setuptools import setup

build = runpy.run_path("build.py")

setup(
    cffi_modules=["build.py:ffibuilder"],
    cmdclass={"build_ext": build["BuildCore"]},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if build["STABLE_ABI"] else {},
)

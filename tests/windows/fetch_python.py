"""Installs conda-forge's Python for Windows into a folder. It runs on Linux."""

import asyncio
import os
import sys

import rattler


async def install(version, folder):
    packages = await rattler.solve(
        ["conda-forge"], [f"python {version}.*"], platforms=["win-64", "noarch"]
    )
    await rattler.install(
        packages, folder, platform=rattler.Platform("win-64"), show_progress=False
    )


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads may still touch Python objects, and crash an orderly exit

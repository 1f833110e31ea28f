"""The packages live under one folder each, which pyproject.toml cannot discover by itself."""

from setuptools import find_packages, setup

ROOTS = {"overfly": "runtime", "overfly_hil": "hil", "overfly_export": "export", "overfly_tools": "tools"}

setup(
    packages=[name for root in ROOTS.values() for name in find_packages(root)],
    package_dir={name: f"{root}/{name}" for name, root in ROOTS.items()},
)

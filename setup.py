"""Ship ``configs/`` and the trained weights inside the package. Everything else is in pyproject.toml."""

from setuptools import find_namespace_packages, find_packages, setup

configs = [
    f"morcnn.configs.{name}"
    for name in find_namespace_packages("configs", exclude=["*__pycache__"])
]
setup(
    packages=find_packages(include=["morcnn*", "moon*"]) + configs,
    package_dir={"": ".", "morcnn.configs": "configs"},
    package_data={"morcnn.weights": ["trained/*"]},
)

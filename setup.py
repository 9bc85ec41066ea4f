import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent


def read_requirements(name: str) -> list[str]:
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def read_version() -> str:
    source = (ROOT / "projects/dtd_yolo/__init__.py").read_text()
    return re.findall(r'__version__ = "(.+)"', source)[0]


def list_config_packages() -> list[str]:
    return [
        f"dtd_yolo.configs.{path.name}" for path in (ROOT / "configs").iterdir() if path.is_dir()
    ]


setup(
    name="dtd-yolo",
    version=read_version(),
    description="A fast detector of tiny drones, built on MMDetection",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages("projects"), "dtd_yolo.weights", *list_config_packages()],
    package_dir={"": "projects", "dtd_yolo.configs": "configs"},
    package_data={"": ["templates/*.html", "*.onnx", "*.pth"]},
    install_requires=read_requirements("runtime"),
    extras_require={"train": read_requirements("train")},
    entry_points={"console_scripts": ["dtd = dtd_yolo.cli.main:main"]},
)

"""Builds one Lambda function: its handler, and what that imports of itx and of its libraries."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from scripts.imports import Imports, imports_of

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "shared"

# These two follow Runtime and Architectures in template.yaml.
PYTHON_VERSION = "3.13"
PLATFORM = "x86_64-manylinux_2_34"

MIB = 1024 * 1024
MAX_UNZIPPED_BYTES = 250 * MIB

# A function that neither calls nor describes `ctx.aws` needs botocore's models of these alone.
OWN_AWS_SERVICES = {
    *("bedrock", "bedrock-runtime", "dynamodb", "lambda", "s3", "secretsmanager", "sqs", "sts")
}


def build(function: str, target: Path, uv: str, python: str, plugins: list[str]) -> None:
    imports = imports_of_function(function)
    loads_plugins = SOURCE / "itx/app/wiring.py" in imports.files
    _install([*_distributions(function, imports), *(plugins if loads_plugins else [])], target, uv)
    shutil.copy(_handler(function), target)
    _copy_own(imports.files, target)
    _prune(imports, target)
    _compile(target, python)
    print(f"{function}: {check_size(function, target) / MIB:.1f} MiB")


def imports_of_function(function: str) -> Imports:
    return imports_of(_handler(function), SOURCE)


def check_size(function: str, target: Path) -> int:
    size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    if size >= MAX_UNZIPPED_BYTES:
        raise SystemExit(
            f"{function} comes to {size / MIB:.1f} MiB, and Lambda takes less than "
            f"{MAX_UNZIPPED_BYTES // MIB}. See what is largest in {target}."
        )
    return size


def _handler(function: str) -> Path:
    return ROOT / "functions" / function / "handler.py"


def _distributions(function: str, imports: Imports) -> set[str]:
    # Without a boto3 of our own, Powertools would pair Lambda's with our botocore.
    libraries = imports.libraries | {"boto3"}
    if SOURCE / "itx/features/schedules/recurrence.py" in imports.files:
        libraries.add("tzdata")  # zoneinfo finds it by itself.
    providers = packages_distributions()
    if unknown := libraries - providers.keys():
        raise SystemExit(
            f"{function} imports {', '.join(sorted(unknown))}, which nothing in the lock provides. "
            "Add it to pyproject.toml and run `make lock`."
        )
    return {distribution for name in libraries for distribution in providers[name]}


def _install(requirements: list[str], target: Path, uv: str) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as overrides:
        # A plugin depends on itx, which comes from this checkout and never from an index.
        print("itx-agents; sys_platform == 'never'", file=overrides, flush=True)
        options = [
            f"--target={target}",
            # uv takes both versions and hashes from the lock.
            f"--constraints={ROOT / 'requirements' / 'runtime.txt'}",
            f"--overrides={overrides.name}",
            f"--python={sys.executable}",
            f"--python-version={PYTHON_VERSION}",
            f"--python-platform={PLATFORM}",
            "--only-binary=:all:",
            "--link-mode=copy",
        ]
        subprocess.run([uv, "pip", "install", "--quiet", *options, *requirements], check=True)


def _copy_own(modules: set[Path], target: Path) -> None:
    """A prompt, a note or an asset goes with the package that it lies in."""
    for path in SOURCE.glob("itx/**/*"):
        inside = path.relative_to(SOURCE)
        if path.is_dir() or any(part.startswith((".", "__pycache__")) for part in inside.parts):
            continue
        packages = (folder / "__init__.py" for folder in path.parents)
        if (path if path.suffix == ".py" else next(filter(Path.exists, packages))) in modules:
            (target / inside).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / inside)
    # itx asks importlib.metadata for its own version.
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    metadata = target / f"itx_agents-{version}.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: itx-agents\nVersion: {version}\n")


def _prune(imports: Imports, target: Path) -> None:
    if SOURCE / "itx/features/aws/operations.py" not in imports.files:
        for folder in list(target.glob("botocore/data/*/")):
            if folder.name not in OWN_AWS_SERVICES:
                shutil.rmtree(folder)
    # Every function that imports any of the sandbox's package was given the guest's source too.
    if "deno" not in imports.libraries:
        shutil.rmtree(target / "itx/sandbox/guest_script", ignore_errors=True)
    for pattern in ("bin/*", "**/*.pyi", "botocore/data/**/examples-1.json"):
        for path in list(target.glob(pattern)):
            if path.name != "deno":
                path.unlink()


def _compile(target: Path, python: str) -> None:
    """Lambda's disk is read-only, so whatever has no bytecode is compiled at every cold start."""
    # A zip file rounds modification times, which would make ordinary bytecode look stale.
    options = ["-q", "-j0", "--invalidation-mode=unchecked-hash", "-d", "/var/task"]
    subprocess.run([python, "-m", "compileall", *options, target], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("function", type=str.lower)
    parser.add_argument("target", type=Path)
    parser.add_argument("--uv", default="uv")
    parser.add_argument("--python", default=f"python{PYTHON_VERSION}", help="Lambda's version.")
    parser.add_argument("--plugins", nargs="*", default=[], help="Wheels that add capabilities.")
    build(**vars(parser.parse_args()))

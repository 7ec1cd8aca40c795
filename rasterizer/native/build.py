"""Compiling a backend with ninja, once, into a cache keyed by sources, flags and compiler."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from .toolchain import BuildError, Toolchain, first_error

SOURCE_FOLDER = Path(__file__).resolve().parent.parent / "csrc"


def build_library(toolchain: Toolchain, sources: Path = SOURCE_FOLDER) -> Path:
    """The shared library's path. It appears whole or not at all."""
    digest = hashlib.sha256(repr(toolchain).encode())
    for folder in dict.fromkeys([sources, SOURCE_FOLDER]):  # other sources include the rasterizer's headers
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            digest.update(file.relative_to(folder).as_posix().encode() + file.read_bytes())
    library = kernel_cache() / f"{toolchain.name}-{digest.hexdigest()[:16]}.so"
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):  # the system drops it with the process, however that ends
            if not library.exists():
                part = sources.parent.name  # a first run builds several libraries
                print(f"Compiling the {toolchain.name} kernels of '{part}'; this happens once.", file=sys.stderr)
                _compile(toolchain, sources, library)
    except OSError as error:
        raise BuildError(
            f"cannot build the kernels in '{library.parent}': {error.strerror}. "
            "Set FEATURE3DGS_CACHE to a writable folder with room."
        ) from error
    return library


def kernel_cache() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "feature3dgs"
    return Path(os.environ.get("FEATURE3DGS_CACHE") or usual).expanduser().absolute() / "kernels"


def _compile(toolchain: Toolchain, sources: Path, library: Path) -> None:
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        (Path(scratch) / "build.ninja").write_text(_ninja_file(toolchain, sources), encoding="utf-8")
        done = subprocess.run([_ninja()], cwd=scratch, capture_output=True, text=True, errors="replace")
        if done.returncode:
            output, log = done.stdout + done.stderr, library.with_suffix(".log")
            log.write_text(output, encoding="utf-8")
            raise BuildError(
                f"compiling the {toolchain.name} kernels failed: {first_error(output)}. The whole message is in "
                f"'{log}'. CXX chooses another compiler."
            )
        (Path(scratch) / "library.so").replace(library)


def _ninja_file(toolchain: Toolchain, sources: Path) -> str:
    def command(*words: str) -> str:
        return shlex.join([toolchain.compiler, *words]).replace("$", "$$")

    objects = {f"{file.stem}.o": file for file in sorted(sources.glob(toolchain.sources))}
    lines = ["rule run", "  command = $line", "  description = $out"]
    for name, file in objects.items():
        lines += [f"build {name}: run", f"  line = {command(*toolchain.compile_flags, '-c', str(file), '-o', name)}"]
    lines += [f"build library.so: run {' '.join(objects)}"]
    lines += [f"  line = {command(*objects, *toolchain.link_flags, '-o', 'library.so')}"]
    return "\n".join(lines) + "\n"


def _ninja() -> str:
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if found := shutil.which("ninja", path=search):
        return found
    raise BuildError("ninja was not found. Run: pip install ninja")

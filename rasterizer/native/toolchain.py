"""Finding the compilers, and the flags that they get."""

import ctypes
import importlib.util
import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from ..build_error import BuildError

OLDEST_ARCHITECTURE = 70


@dataclass(frozen=True)
class Toolchain:
    name: str  # cpu, or cuda-smNN
    sources: str  # a pattern under csrc
    compiler: str
    compile_flags: list[str]
    link_flags: list[str]
    fingerprint: str  # whatever else changes the result: versions and the processor


def cpu_toolchain(checked: bool) -> Toolchain:
    compiler = _host_compiler()
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    target = ["-march=native", "-mprefer-vector-width=512"] if on_x86 else ["-mcpu=native"]
    flags = ["-std=c++17", "-O3", "-fPIC", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"]
    flags += [*target, *(["-g", "-DCHECKED"] if checked else [])]
    macros = _output(compiler, *target, "-dM", "-E", "-x", "c++", os.devnull)
    return Toolchain("cpu", "cpu/*.cpp", compiler, flags, ["-shared", "-fopenmp"], "".join(sorted(macros.splitlines())))


def cuda_toolchain(architecture: int, checked: bool) -> Toolchain:
    """For cards of one compute capability, such as 90."""
    if architecture < OLDEST_ARCHITECTURE:
        raise BuildError(f"this card is sm_{architecture}; the kernels need sm_{OLDEST_ARCHITECTURE} or newer.")
    nvcc, host = find_nvcc(architecture), _host_compiler()
    flags = ["-ccbin", host, _code_flag(nvcc, architecture)]
    libraries = [f"-L{folder}" for folder in [nvcc.parent.parent / "lib"] if folder.is_dir()]  # NVIDIA's wheels
    compile_flags = ["-std=c++17", "-O3", "--use_fast_math", "-Xcompiler=-fPIC", *flags]
    # Under _GNU_SOURCE, glibc 2.41 and later declare sinpi and rsqrt, which clash with CUDA's own before 13.2.
    compile_flags += ["-Xcompiler=-U_GNU_SOURCE,-D_DEFAULT_SOURCE"]
    compile_flags += ["-lineinfo", "-DCHECKED"] if checked else []
    link_flags = ["-shared", "--cudart=static", *flags, *libraries]
    versions = _output(str(nvcc), "--version") + _output(host, "--version")
    versions += os.environ.get("NVCC_PREPEND_FLAGS", "") + os.environ.get("NVCC_APPEND_FLAGS", "")  # nvcc reads these
    return Toolchain(f"cuda-sm{architecture}", "cuda/*.cu", str(nvcc), compile_flags, link_flags, versions)


def find_nvcc(architecture: int | None = None) -> Path:
    """The first that suits the driver, the card and the C++ compiler, of those that `_installed_nvccs` lists."""
    installed, driver = _installed_nvccs(), driver_version()
    if not installed:
        raise BuildError(
            "nvcc, the CUDA compiler, was not found in CUDA_HOME, on the PATH or among the installed packages. With a "
            "CUDA 13 driver, run: pip install 'feature3dgs[cuda]'. With an older one, install the CUDA toolkit of the "
            f"version that nvidia-smi shows (PyTorch has {torch.version.cuda or 'no CUDA'}), and set CUDA_HOME."
        )
    problems = []
    for nvcc in installed:
        try:
            _check_driver(nvcc, driver)
            if architecture is not None:
                _code_flag(nvcc, architecture)
            if nvcc != installed[-1]:  # it takes a moment at each start, and the last one's own error says as much
                _check_host_compiler(nvcc)
            return nvcc
        except BuildError as problem:
            problems.append(problem)
    raise problems[0]


def _installed_nvccs() -> list[Path]:
    """In CUDA_HOME, the PATH, NVIDIA's wheels, and the toolkit's usual place."""
    candidates = [Path(home) / "bin" / "nvcc" for home in [os.environ.get("CUDA_HOME")] if home]
    candidates += [Path(found) for found in [shutil.which("nvcc")] if found]
    wheels = importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or []:
        candidates += sorted(Path(folder).glob("cu*/bin/nvcc"), reverse=True)
    distinct: dict[Path, Path] = {}
    for nvcc in filter(Path.is_file, [*candidates, Path("/usr/local/cuda/bin/nvcc")]):
        distinct.setdefault(nvcc.resolve(), nvcc)
    return list(distinct.values())


def _check_driver(nvcc: Path, driver: tuple[int, int] | None) -> None:
    if driver is not None and (needed := _major_version(nvcc)) > driver[0]:
        offered = "{}.{}".format(*driver)
        raise BuildError(
            f"{nvcc} needs a CUDA {needed} driver, but this one is for CUDA {offered}. Update the NVIDIA "
            f"driver, or install the CUDA {offered} toolkit and set CUDA_HOME to it."
        )


def _check_host_compiler(nvcc: Path) -> None:
    """Each toolkit's headers refuse compilers newer than itself. Preprocessing an empty file finds that out."""
    try:
        host = _host_compiler()
    except BuildError:
        return  # which is no fault of this nvcc
    done = _run([str(nvcc), "-ccbin", host, "-E", "-x", "cu", os.devnull])
    if done.returncode:
        raise BuildError(
            f"{nvcc} does not work with {host} ({first_error(done.stderr)}). Name an older compiler, as in CXX=g++-12, "
            "or set CUDA_HOME to a newer toolkit. With a CUDA 13 driver, pip install 'feature3dgs[cuda]' brings one."
        )


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the installed driver runs, as nvidia-smi shows it; None without a driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def _major_version(nvcc: Path) -> int:
    found = re.search(r"release (\d+)\.", _output(str(nvcc), "--version"))
    return int(found[1]) if found else 0


def _code_flag(nvcc: Path, architecture: int) -> str:
    known = [int(number) for number in re.findall(r"compute_(\d+)\b", _output(str(nvcc), "--list-gpu-arch"))]
    if architecture in known:
        return f"-gencode=arch=compute_{architecture},code=sm_{architecture}"
    older = [number for number in known if number < architecture]
    if not older:
        raise BuildError(f"{nvcc} cannot compile for sm_{architecture}. Install CUDA 12 and set CUDA_HOME to it.")
    return f"-gencode=arch=compute_{max(older)},code=compute_{max(older)}"  # the driver finishes the job


def _host_compiler() -> str:
    if platform.system() == "Windows":
        raise BuildError("the kernels do not build on Windows itself. Install and run feature3dgs inside WSL 2.")
    chosen = os.environ.get("CXX")
    for name in [chosen] if chosen else ["g++", "c++", "clang++"]:
        if found := shutil.which(name):
            return found
    missing = f"CXX is '{chosen}', which is not a program" if chosen else "no C++ compiler was found"
    raise BuildError(f"{missing}. Install g++ (on Debian and Ubuntu: apt install g++), or name a compiler in CXX.")


def first_error(log: str) -> str:
    """The line of a compiler's output that says most."""
    lines = log.strip().splitlines() or ["no message"]
    telling = (line for line in lines if re.search(r"\b(error|fatal)\b *:|cannot find|Killed", line))
    return " ".join(next(telling, lines[-1]).split())[:300]


@cache  # each library asks the same, and a process is slow to start
def _output(*command: str) -> str:
    done = _run(list(command))
    if done.returncode:
        raise BuildError(f"'{' '.join(command)}' failed: {first_error(done.stdout + done.stderr)}")
    return done.stdout


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}.") from error

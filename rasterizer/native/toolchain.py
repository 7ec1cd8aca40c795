"""Finding the compilers, and the flags that they get."""

import ctypes
import importlib.util
import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch

OLDEST_ARCHITECTURE = 70


class BuildError(RuntimeError):
    """The native code cannot be built on this machine. The message says what to install or shows the compiler's."""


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
    macros = _output([compiler, *target, "-dM", "-E", "-x", "c++", os.devnull])
    return Toolchain("cpu", "cpu/*.cpp", compiler, flags, ["-shared", "-fopenmp"], "".join(sorted(macros.splitlines())))


def cuda_toolchain(architecture: int, checked: bool) -> Toolchain:
    """For cards of one compute capability, such as 90."""
    if architecture < OLDEST_ARCHITECTURE:
        raise BuildError(f"this card is sm_{architecture}; the kernels need sm_{OLDEST_ARCHITECTURE} or newer.")
    nvcc, host = find_nvcc(), _host_compiler()
    flags = ["-ccbin", host, _code_flag(nvcc, architecture)]
    libraries = [f"-L{folder}" for folder in [nvcc.parent.parent / "lib"] if folder.is_dir()]  # NVIDIA's wheels
    compile_flags = ["-std=c++17", "-O3", "--use_fast_math", "-Xcompiler=-fPIC", *flags]
    compile_flags += ["-lineinfo", "-DCHECKED"] if checked else []
    link_flags = ["-shared", "--cudart=static", *flags, *libraries]
    versions = _output([str(nvcc), "--version"]) + _output([host, "--version"])
    versions += os.environ.get("NVCC_PREPEND_FLAGS", "") + os.environ.get("NVCC_APPEND_FLAGS", "")  # nvcc reads these
    return Toolchain(f"cuda-sm{architecture}", "cuda/*.cu", str(nvcc), compile_flags, link_flags, versions)


def find_nvcc() -> Path:
    """The first that the driver can follow: in CUDA_HOME, the PATH, NVIDIA's wheels, or the toolkit's usual place."""
    candidates = [Path(home) / "bin" / "nvcc" for home in [os.environ.get("CUDA_HOME")] if home]
    candidates += [Path(found) for found in [shutil.which("nvcc")] if found]
    wheels = importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or []:
        candidates += sorted(Path(folder).glob("cu*/bin/nvcc"), reverse=True)
    present, driver = list(filter(Path.is_file, [*candidates, Path("/usr/local/cuda/bin/nvcc")])), driver_version()
    for candidate in present:
        if driver is None or _major_version(candidate) <= driver[0]:
            return candidate
    if present and driver:
        needed, offered = _major_version(present[0]), "{}.{}".format(*driver)
        raise BuildError(
            f"{present[0]} needs a CUDA {needed} driver, but this one is for CUDA {offered}. Update the NVIDIA "
            f"driver, or install the CUDA {offered} toolkit and set CUDA_HOME to it."
        )
    raise BuildError(
        "nvcc, the CUDA compiler, was not found in CUDA_HOME, on the PATH or among the installed packages. With a "
        "CUDA 13 driver, run: pip install 'feature3dgs[cuda]'. With an older one, install the CUDA toolkit of the "
        f"version that nvidia-smi shows (PyTorch has {torch.version.cuda or 'no CUDA'}), and set CUDA_HOME."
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
    found = re.search(r"release (\d+)\.", _output([str(nvcc), "--version"]))
    return int(found[1]) if found else 0


def _code_flag(nvcc: Path, architecture: int) -> str:
    known = [int(number) for number in re.findall(r"compute_(\d+)\b", _output([str(nvcc), "--list-gpu-arch"]))]
    if architecture in known:
        return f"-gencode=arch=compute_{architecture},code=sm_{architecture}"
    older = [number for number in known if number < architecture]
    if not older:
        raise BuildError(f"{nvcc} cannot compile for sm_{architecture}. Install CUDA 12 and set CUDA_HOME to it.")
    return f"-gencode=arch=compute_{max(older)},code=compute_{max(older)}"  # the driver finishes the job


def _host_compiler() -> str:
    chosen = os.environ.get("CXX")
    for name in [chosen] if chosen else ["g++", "c++", "clang++"]:
        if found := shutil.which(name):
            return found
    missing = f"CXX is '{chosen}', which is not a program" if chosen else "no C++ compiler was found"
    raise BuildError(f"{missing}. Install g++ (on Debian and Ubuntu: apt install g++), or name a compiler in CXX.")


def _output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}.") from error
    if done.returncode:
        raise BuildError(f"'{' '.join(command)}' failed:\n{done.stdout}{done.stderr}")
    return done.stdout

import ctypes
import importlib.util
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from rasterizer import BuildError, KernelError
from rasterizer.native import backend, build, toolchain
from rasterizer.native.build import build_library
from rasterizer.native.structs import STRUCTS
from rasterizer.native.toolchain import cpu_toolchain, cuda_toolchain, find_nvcc


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / "a cache $HOME (é)"))
    return build.kernel_cache()


@pytest.fixture
def sources(tmp_path):
    folder = tmp_path / "some sources"
    (folder / "cpu").mkdir(parents=True)
    (folder / "width.h").write_text("constexpr int kWidth = 8;\n")
    (folder / "cpu/width.cpp").write_text('#include "../width.h"\nextern "C" int width() { return kWidth; }\n')
    return folder


def test_the_cache_is_keyed_on_headers_and_flags(cache, sources, capsys):
    tools = cpu_toolchain(checked=False)
    first = build_library(tools, sources)
    assert build_library(tools, sources) == first and capsys.readouterr().err.count("Compiling") == 1
    (sources / "width.h").write_text("constexpr int kWidth = 256;\n")
    edited, checked = build_library(tools, sources), build_library(cpu_toolchain(checked=True), sources)
    upgraded = build_library(replace(tools, fingerprint="another version"), sources)
    assert len({first, edited, checked, upgraded}) == 4 and first.parent == cache
    assert [ctypes.CDLL(str(library)).width() for library in (first, edited)] == [8, 256]


def test_builds_at_once_compile_once(cache, sources, capsys):
    tools = cpu_toolchain(checked=False)
    with ThreadPoolExecutor(3) as pool:
        libraries = set(pool.map(lambda _: build_library(tools, sources), range(3)))
    assert len(libraries) == 1
    assert capsys.readouterr().err == f"Compiling the cpu kernels of '{sources.parent.name}'; this happens once.\n"


def test_a_failed_build_shows_the_compilers_message_and_caches_nothing(cache, sources):
    (sources / "width.h").write_text("constexpr int kWidth = undeclared_name;\n")
    for _ in range(2):
        with pytest.raises(BuildError, match=r"^.*width\.h:1.*error.*undeclared_name.*\.log.*$"):
            build_library(cpu_toolchain(checked=False), sources)
    assert {path.suffix for path in cache.iterdir()} <= {".lock", ".log"}
    assert "constexpr int kWidth" in next(cache.glob("*.log")).read_text()


def test_a_cache_that_cannot_be_written_is_named(sources, monkeypatch):
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(sources / "width.h"))
    with pytest.raises(BuildError, match="Set FEATURE3DGS_CACHE"):
        build_library(cpu_toolchain(checked=False), sources)


def test_a_missing_cpp_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(BuildError, match=r"no C\+\+ compiler was found.*apt install g\+\+"):
        cpu_toolchain(checked=False)
    monkeypatch.setenv("CXX", "g++-99")
    with pytest.raises(BuildError, match=r"CXX is 'g\+\+-99'"):
        cpu_toolchain(checked=False)


def test_a_missing_nvcc_says_what_to_install(monkeypatch):
    monkeypatch.setattr(Path, "is_file", lambda _: False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(BuildError, match=r"nvcc.*was not found.*feature3dgs\[cuda\]"):
        find_nvcc()


@pytest.fixture
def install_nvccs(monkeypatch, tmp_path):
    """Makes shell scripts the machine's only nvccs, and returns their paths."""

    def install(*scripts):
        paths = [tmp_path / f"nvcc{number}" for number in range(len(scripts))]
        for path, script in zip(paths, scripts, strict=True):
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o755)
        monkeypatch.setattr(toolchain, "_installed_nvccs", lambda: paths)
        monkeypatch.setattr(toolchain, "driver_version", lambda: (13, 0))
        return paths

    return install


def test_an_nvcc_that_refuses_the_compiler_driver_or_card_gives_way_to_the_next(install_nvccs):
    old = 'case "$*" in *-ccbin*) echo "error: unsupported GNU version" >&2; exit 1;; esac; echo compute_70'
    too_new, new, fitting = "echo release 14.0, compute_70", "echo release 13.0, compute_90", "echo compute_70"
    paths = install_nvccs(old, too_new, new, fitting)
    assert [find_nvcc(90), find_nvcc(70)] == paths[2:]
    install_nvccs(old, too_new)
    with pytest.raises(BuildError, match=r"nvcc0 does not work with .*unsupported GNU version.*CXX="):
        find_nvcc(90)


def test_windows_is_sent_to_wsl(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    with pytest.raises(BuildError, match="WSL 2"):
        cpu_toolchain(checked=False)


def test_the_code_follows_the_card_and_what_nvcc_knows(install_nvccs):
    install_nvccs("echo compute_75 compute_90")
    assert "-gencode=arch=compute_90,code=sm_90" in cuda_toolchain(90, checked=False).compile_flags
    assert "-gencode=arch=compute_90,code=compute_90" in cuda_toolchain(120, checked=False).compile_flags
    for architecture, message in [(70, "cannot compile for sm_70"), (toolchain.OLDEST_ARCHITECTURE - 9, "or newer")]:
        with pytest.raises(BuildError, match=message):
            cuda_toolchain(architecture, checked=False)


PLANTED = {
    "cpu/planted.cpp": """#include "launch.h"
const char* blend(Frame* f, Launch* launch) { return run(launch, [&] { f->rgb[f->width] = 1; }); }
""",
    "cuda/planted.cu": """#include "launch.cuh"
__global__ void planted_kernel(const Frame f) { f.rgb[f.width] = 1; }
const char* blend(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) { planted_kernel<<<1, 1, 0, stream>>>(*f); });
}
""",
}


def test_a_planted_write_is_caught_and_lands_nowhere(cache, device, tmp_path, monkeypatch):
    copy = shutil.copytree(build.SOURCE_FOLDER, tmp_path / "csrc", ignore=shutil.ignore_patterns("*.cpp", "*.cu"))
    for name, code in PLANTED.items():
        (copy / name).write_text(code)
    monkeypatch.setattr(backend, "build_library", lambda tools, _: build_library(tools, copy))
    memory = torch.zeros(20, device=device)
    checked, frame = backend.Backend(memory.device, checked=True), STRUCTS["Frame"]()
    frame.rgb = backend.span(memory[5:15])
    for frame.width in (10, -1):
        with pytest.raises(KernelError, match=f"stage 'blend' reached index {frame.width} of 'rgb'"):
            checked.run("blend", frame)
    frame.width = 9
    checked.run("blend", frame)
    assert memory.nonzero().tolist() == [[14]]

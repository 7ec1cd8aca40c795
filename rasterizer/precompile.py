"""Compile the kernels ahead of their first use, with or without a GPU.

python -m rasterizer.precompile 80 90      the CPU backend, and CUDA for sm_80 and sm_90
"""

import argparse
import sys
from itertools import product

from .native.build import SOURCE_FOLDER, build_library
from .native.toolchain import BuildError, cpu_toolchain, cuda_toolchain

ALL_SOURCES = [
    SOURCE_FOLDER.parents[1] / folder / "csrc" for folder in ("rasterizer", "scene/poses", "teachers/models")
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("architectures", nargs="*", type=int, help="compute capabilities, such as 86")
    parser.add_argument("--debug", action="store_true", help="the build with bounds checks")
    arguments = parser.parse_args()
    try:
        toolchains = [cuda_toolchain(architecture, arguments.debug) for architecture in arguments.architectures]
        for sources, toolchain in product(ALL_SOURCES, [cpu_toolchain(arguments.debug), *toolchains]):
            if any(sources.glob(toolchain.sources)):
                print(build_library(toolchain, sources))
    except BuildError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

"""Builds every _*.c in the package. Each is optional: without a compiler, NumPy gives the same answers."""

import os
import shutil
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# A contraction that the source does not spell out would break the error-free sums.
FLAGS = ["-O3", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"]
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildWithClangOnWindows(build_ext):
    """MSVC has no vector types, so clang-cl takes its place, with the same headers and linker."""

    def build_extension(self, extension):
        if self.compiler.compiler_type == "msvc":
            if not self.compiler.initialized:
                self.compiler.initialize()
            self.compiler.cc = find_clang(Path(self.compiler.cc))
            extension.extra_compile_args = [f"/clang:{flag}" for flag in FLAGS]
        super().build_extension(extension)


def find_clang(msvc: Path) -> str:
    """On the path, where LLVM installs it, or in the same Visual Studio as MSVC."""
    folders = [Path(os.environ.get("PROGRAMFILES", ""), "LLVM/bin"), *(up / "Llvm/x64/bin" for up in msvc.parents)]
    return shutil.which("clang-cl", path=os.pathsep.join([*os.get_exec_path(), *map(str, folders)])) or "clang-cl"


def extension_for(source: Path) -> Extension:
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        sources=[source.as_posix()],
        depends=[header.as_posix() for header in Path("src").rglob("*.h")],
        include_dirs=["src/leastwise"],
        extra_compile_args=FLAGS,
        py_limited_api=HAS_STABLE_ABI,
        optional=True,
    )


setup(
    ext_modules=[extension_for(source) for source in sorted(Path("src/leastwise").rglob("_*.c"))],
    cmdclass={"build_ext": BuildWithClangOnWindows},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)

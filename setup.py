"""Builds the C kernel. It is optional: without a compiler the NumPy route gives the same answers."""

from setuptools import Extension, setup

kernel = Extension(
    "leastwise.moments._kernel",
    sources=["src/leastwise/moments/_kernel.c"],
    depends=["src/leastwise/moments/_kernel_body.h"],
    # A contraction that the source does not spell out would break the error-free sums.
    extra_compile_args=["-O3", "-ffp-contract=off", "-fno-fast-math", "-fno-math-errno"],
    py_limited_api=True,
    optional=True,
)

setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})

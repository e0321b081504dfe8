import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from blcm_plugin._utils import compilation, linking

PROGRAM = "from blcm_plugin.outer import scale; print(scale(1), sum(scale.stats.cache_hits.values()))"
MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "inner": "from .compilation import kernel\nfrom .constants import FACTOR\n"
    "@kernel\ndef multiply(x): return FACTOR * x",
    "outer": "from . import inner\nfrom .compilation import kernel\n@kernel\ndef scale(x): return inner.multiply(x)",
    "unrelated": "",
}


@pytest.fixture
def package(tmp_path):
    """A minimal package in which a kernel depends on a constant that is two imports away."""
    directory = tmp_path / "blcm_plugin"
    directory.mkdir()
    for module in (compilation, linking):
        shutil.copy(module.__file__, directory)
    for name, source in MODULES.items():
        (directory / f"{name}.py").write_text(source)
    return directory


def run_kernel(**variables):
    """Return the kernel's result, its cache hit count, and whether the compilation was logged."""
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True
    )
    return *map(int, process.stdout.split()), "compiling" in process.stderr


@pytest.mark.slow
def test_cache_is_invalidated_only_by_edits_to_imported_modules(package):
    assert run_kernel() == (2, 0, True)
    (package / "unrelated.py").write_text("VALUE = 1")
    assert run_kernel() == (2, 1, False)
    (package / "constants.py").write_text("FACTOR = 30")
    assert run_kernel() == (30, 0, True)


@pytest.mark.slow
def test_cached_caller_finds_a_linked_callee_behind_an_inlined_one(package):
    source = package / "linking.py"
    source.write_text(source.read_text().replace("> MAX_COPIED_BYTES", "and self.__name__ == 'negate'"))
    (package / "inner.py").write_text(
        "from .compilation import kernel\n@kernel\ndef negate(x): return -x\n"
        "@kernel\ndef multiply(x): return 2 * negate(x)"
    )
    assert run_kernel() == (-2, 0, True)
    with (package / "outer.py").open("a") as file:  # the caller is compiled again, against its cached callees
        file.write("\n")
    assert run_kernel() == (-2, 0, True)
    assert run_kernel() == (-2, 1, False)


@pytest.mark.slow
@pytest.mark.parametrize("is_home_writable", [True, False])
def test_read_only_package_caches_only_if_home_is_writable(package, tmp_path, is_home_writable):
    (package / "__pycache__").touch()  # a regular file cannot serve as a directory, even for root
    home = tmp_path / "home"
    (Path.mkdir if is_home_writable else Path.touch)(home)
    variables = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    assert run_kernel(**variables) == (2, 0, True)
    assert run_kernel(**variables) == (2, is_home_writable, not is_home_writable)

import re
import shutil
from pathlib import Path

import pytest

import linkmine
from tests.helpers import run_python

HEADER = "from linkmine.runtime.jit import kernel\n"
CALLER = f"{HEADER}from linkmine.callee import value\n@kernel\ndef call():\n    return value()\n"
CALL = "from linkmine.caller import call; print(call(), len(call.stats.cache_hits))"


def test_a_changed_callee_in_another_file_invalidates_the_cache(tmp_path):
    package = tmp_path / "linkmine"
    original = Path(linkmine.__file__).parent
    shutil.copytree(original, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)
    outputs = []
    for value in (1, 1, 22):
        (package / "callee.py").write_text(f"{HEADER}@kernel\ndef value():\n    return {value}\n")
        outputs.append(run_python(CALL, PYTHONPATH=str(tmp_path)))
    assert outputs == ["1 0", "1 1", "22 0"]


def test_cache_files_from_independent_processes_do_not_collide(tmp_path):
    (tmp_path / "twice.py").write_text(f"{HEADER}@kernel\ndef twice(x):\n    return 2 * x\n")
    code = "from twice import twice; print(*map(twice, {}), len(twice.stats.cache_hits))"
    for values, directory in ("[1]", "a"), ("[1.5]", "b"):
        run_python(
            code.format(values), PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / directory)
        )
    shutil.copytree(tmp_path / "a", tmp_path / "b", dirs_exist_ok=True)
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "b")}
    assert run_python(code.format("[1, 1.5]"), **environment) == "2 3.0 2"


def test_kernels_run_where_nothing_can_be_cached():
    code = "import linkmine as lm; print(lm.Graph.from_edges([(1, 2)]).n_edges)"
    assert run_python(code, NUMBA_CACHE_LOCATOR_CLASSES="ZipCacheLocator") == "1"


def test_importing_the_cli_does_not_import_numerical_libraries():
    code = "import sys, linkmine.cli.app; print({'numpy', 'numba', 'polars'} & set(sys.modules))"
    assert run_python(code) == "set()"


def test_every_public_name_resolves():
    assert all(getattr(linkmine, name) is not None for name in dir(linkmine))


@pytest.mark.parametrize("writable", ["UserWideCacheLocator,", ""])
def test_a_read_only_in_tree_cache_is_loaded(tmp_path, writable):
    (tmp_path / "twice.py").write_text(f"{HEADER}@kernel\ndef twice(x):\n    return 2 * x\n")
    code = "from twice import twice; print(*map(twice, {}), len(twice.stats.cache_hits))"
    environment = {
        "PYTHONPATH": str(tmp_path),
        "NUMBA_CACHE_DIR": "",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    assert run_python(code.format("[1]"), **environment) == "2 0"
    environment["NUMBA_CACHE_LOCATOR_CLASSES"] = (
        f"{writable}linkmine.runtime.jit_cache._ReadOnlyLocator"
    )
    assert run_python(code.format("[1, 1.5]"), **environment) == "2 3.0 1"


@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.999])
def test_a_corrupt_cache_file_is_recompiled_and_stale_files_are_removed(tmp_path, kept_fraction):
    source = "from linkmine.runtime.jit import kernel\n@kernel\ndef add(x):\n    return x + 1\n"
    (tmp_path / "adding.py").write_text(source)
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    code = "import adding; print(adding.add(1))"
    run_python(code, **environment)
    (cached,) = (tmp_path / "cache").rglob("*.nbc")
    content = cached.read_bytes()
    cached.with_name(re.sub(r"_[0-9a-f]{12}-", f"_{'0' * 12}-", cached.name)).write_bytes(content)
    cached.write_bytes(content[: int(kept_fraction * len(content))])
    assert run_python(code, **environment) == "2"
    assert list(cached.parent.iterdir()) == [cached]
    assert cached.stat().st_size > 0.9995 * len(content)

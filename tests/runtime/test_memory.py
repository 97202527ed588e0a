import sys

import pytest

from linkmine.runtime import memory
from tests.helpers import run_python


@pytest.mark.parametrize(
    ("cgroup", "files"),
    [
        ("0::/\n", {"memory.max": "1000000\n"}),
        ("0::/a/b\n", {"a/b/memory.max": "max\n", "a/memory.max": "1000000\n"}),
        ("5:cpu:/x\n4:memory:/docker/abc\n", {"memory/memory.limit_in_bytes": "1000000\n"}),
    ],
)
def test_cgroup_memory_limit(monkeypatch, tmp_path, cgroup, files):
    for name, content in (files | {"cgroup": cgroup}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_DIRECTORY", tmp_path)
    assert memory._get_machine_limit.__wrapped__() == 1_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
@pytest.mark.parametrize("resource_name", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_resource_memory_limit(resource_name):
    code = f"""
import resource
from linkmine.runtime.memory import InputError, check_memory
resource.setrlimit(resource.{resource_name}, (10**9, 10**9))
check_memory(10**8, "a small job")
try:
    check_memory(10**9, "a large job")
except InputError as error:
    print(error)
"""
    assert run_python(code).startswith("a large job would need 1.0 GB of memory")

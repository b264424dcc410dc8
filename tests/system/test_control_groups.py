import pytest

from equihash.system import control_groups, host

VERSION_2 = "30 1 0:26 {root} {top}/unified rw - cgroup2 cgroup2 rw,nsdelegate"
VERSION_1 = """31 1 0:27 {root} {top}/memory rw shared:9 - cgroup cgroup rw,memory
32 1 0:28 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 1 0:29 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset"""
LIMITS_2 = {
    "cpu.max": "50000 100000",
    "memory.max": "1000000",
    "memory.stat": "anon 300000\nfile 9",
}
NONE_2 = {"cpu.max": "max 100000", "memory.max": "max", "memory.stat": "anon 5"}
MEMORY_1 = {"memory.limit_in_bytes": "1000000", "memory.stat": "rss 1\ntotal_rss 300000"}
CPU_1 = {"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "mounts", "root", "folders"),
    [
        ("0::/", VERSION_2, "/", {"unified": LIMITS_2}),
        ("0::/a.slice/b.service", VERSION_2, "/", {"unified/a.slice/b.service": LIMITS_2}),
        ("0::/a/b", VERSION_2, "/", {"unified/a": LIMITS_2, "unified/a/b": NONE_2}),
        (
            "4:memory:/a/b\n3:cpu,cpuacct:/c\n2:cpuset:/\n0::/",
            VERSION_1,
            "/",
            {"memory/a/b": MEMORY_1, "cpu,cpuacct/c": CPU_1},
        ),
        (
            "4:memory:/docker/f00\n3:cpu,cpuacct:/docker/f00",
            VERSION_1,
            "/docker/f00",
            {"memory": MEMORY_1, "cpu,cpuacct": CPU_1},
        ),
    ],
    ids=["container", "service", "slice above", "version 1", "version 1 container"],
)
def test_the_processs_own_limits_count(tmp_path, monkeypatch, groups, mounts, root, folders):
    monkeypatch.setattr(control_groups, "_PROCESS", tmp_path)
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "mountinfo").write_text(mounts.format(top=tmp_path, root=root))
    others = {"unified/other": {"memory.max": "5"}, "memory/c": {"memory.limit_in_bytes": "5"}}
    for folder, files in (folders | others).items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / folder / name).write_text(text + "\n")
    assert (host.core_count(), host.total_memory(), host.free_memory()) == (1, 1000000, 700000)


def test_a_system_without_control_groups_has_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(control_groups, "_PROCESS", tmp_path)
    assert [*control_groups.core_quotas(), *control_groups.memory_limits()] == []

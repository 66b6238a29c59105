"""Listing devices, choosing one, and `python -m gc_backend`."""

import dataclasses
import logging

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import AddKernel
from gc_backend.runtime import discovery, find_device
from tests.runtime.children import python, script, succeeded


def test_a_device_is_found_by_index_or_name():
    for index, device in enumerate(gcb.devices()):
        assert find_device(index) is find_device(np.int8(index)) is device
        assert find_device(str(index)) is find_device(device) is device
        assert find_device(device.name[1:].upper()).name == device.name
    assert find_device(None) is gcb.default_device()


def test_gpus_come_before_cpu_drivers():
    kinds = [device.is_cpu for device in gcb.devices()]
    assert kinds == sorted(kinds)


def test_names_as_people_write_them(device, monkeypatch):
    names = ["GeForce RTX 4090", "llvmpipe (LLVM 15.0.6, 256 bits)"]
    listed = [dataclasses.replace(device, index=at, name=name) for at, name in enumerate(names)]
    monkeypatch.setattr(discovery, "_discover", lambda: listed)
    assert [find_device(text).index for text in ("4090", " Lavapipe ", "1")] == [0, 1, 1]
    for absent in ("4", 256):
        with pytest.raises(gcb.DeviceError):
            find_device(absent)


@pytest.mark.parametrize("wanted", [99, -1, "99", "no such device"])
def test_no_match_lists_the_devices(wanted):
    with pytest.raises(gcb.DeviceError, match=f"device={wanted!r} matches no") as caught:
        gcb.empty(1, device=wanted)
    assert all(f"{each.index}: {each.name}" in str(caught.value) for each in gcb.devices())


@pytest.mark.parametrize("wanted", [True, 0.0, [0], b"0"])
def test_other_types_name_no_device(wanted):
    with pytest.raises(TypeError, match="device must be"):
        gcb.empty(1, device=wanted)


def test_the_environment_picks_the_default():
    last = gcb.devices()[-1]
    assert script("print(gcb.default_device())", GC_BACKEND_DEVICE=str(last.index)) == f"{last}\n"


def test_the_report_proves_every_device():
    report = succeeded(python("-m", "gc_backend", "--limits"))
    assert report.count("check: ok") == report.count("buffer_range") == len(gcb.devices())
    assert f"{gcb.default_device().name} (default)" in report


def failure_of_the_report(**environment):
    process = python("-m", "gc_backend", **environment)
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    return process.stderr


def test_the_report_with_a_wrong_choice():
    message = failure_of_the_report(GC_BACKEND_DEVICE="nothing")
    assert "GC_BACKEND_DEVICE='nothing'" in message
    assert gcb.default_device().name in message


def test_without_a_driver_the_report_says_what_to_install(tmp_path):
    lists = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES")
    message = failure_of_the_report(**dict.fromkeys(lists, str(tmp_path / "absent.json")))
    assert "apt-get install libvulkan1 mesa-vulkan-drivers" in message


def test_without_the_loader_only_devices_are_missing(tmp_path):
    (tmp_path / "libvulkan.so.1").touch()
    assert "install libvulkan1" in failure_of_the_report(LD_LIBRARY_PATH=str(tmp_path))
    code = """
        from gc_backend.kernels import SoftmaxKernel
        print(SoftmaxKernel.validate(*[gcb.TensorInfo((2, 3), np.float32)] * 2))
    """
    assert script(code, LD_LIBRARY_PATH=str(tmp_path)) == "None\n"


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"speed": 1}, TypeError),
        ({"subgroup_size": 1}, TypeError),
        ({"bindings": 4.0}, TypeError),
        ({"narrow_storage": 0}, TypeError),
        ({"buffer_range": 0}, ValueError),
        ({"buffer_range": 2**40}, ValueError),
        ({"group_count": (1, 1)}, ValueError),
        ({"group_count": (1, 0, 1)}, ValueError),
        ({"subgroup_matrices": [(3, 3, 3, 0)]}, ValueError),
    ],
)
def test_limits_can_only_be_lowered(device, change, error):
    with pytest.raises(error, match="with_limits"):
        device.with_limits(**change)


def test_a_missing_feature_cannot_be_turned_on(device):
    plain = device.with_limits(narrow_storage=False, group_count=[2, 2, 2])
    assert plain.limits.group_count == (2, 2, 2)
    with pytest.raises(ValueError, match="narrow_storage"):
        plain.with_limits(narrow_storage=True)


def test_mixing_devices_is_refused(device, fresh):
    here, there = (gcb.asarray(np.ones((4, 4), np.float32), device=d) for d in (device, fresh))
    kernel = AddKernel()
    kernel.configure(here.info, here.info, here.info, device=device)
    for mix in (
        lambda: here + there,
        lambda: here @ there,
        lambda: gcb.add(here, here, out=there),
        lambda: gcb.matrix_addition(here, there, 0),
        lambda: gcb.concatenate([here, there]),
        lambda: here.write(there),
        lambda: gcb.fuse(lambda x: x + there)(here),
        lambda: gcb.fuse(gcb.add)(here, there),
        lambda: kernel.run(here, here, there),
    ):
        with pytest.raises(ValueError, match="must be on one device"):
            mix()
    assert here.to(device) is here
    assert (here.to(fresh) + there).tolist() == [[2] * 4] * 4


def test_it_logs_through_the_standard_module(fresh, caplog):
    with caplog.at_level(logging.DEBUG, "gc_backend"):
        gcb.zeros(16, device=fresh)
    assert f"opened {fresh.name}" in caplog.messages
    assert any("building a pipeline" in message for message in caplog.messages)
    assert max(record.levelno for record in caplog.records) < logging.WARNING


def test_it_is_silent_by_default(tmp_path):
    unwritable = tmp_path / "file"
    unwritable.touch()
    code = """if True:
        import logging, gc_backend as gcb
        assert (gcb.asarray([1.0] * 16) * 3).tolist() == [3] * 16
        assert not logging.root.handlers
    """
    process = python("-c", code, GC_BACKEND_CACHE=str(unwritable))
    assert succeeded(process) == ""
    assert "gc_backend" not in process.stderr  # A driver may have its own say.
    assert "cache" not in process.stderr

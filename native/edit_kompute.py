"""Copy Kompute's source release and edit what its public API does not reach.

Usage: python edit_kompute.py PRISTINE_DIR EDITED_DIR
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    """A regular-expression replacement that must match exactly `matches` times."""

    reason: str
    file: str
    pattern: str
    replacement: str
    matches: int = 1


def _check_results(file: str, count: int) -> Edit:
    return Edit(
        "Vulkan result codes are dropped, so running out of memory crashes",
        file,
        r"(?m)^    (this->mDevice->(?:create|allocate)\w+)\(\s*(&[^;]+)\);",
        r"    if (vk::Result result = \1(\2); result != vk::Result::eSuccess)\n"
        r'        throw vk::SystemError(vk::make_error_code(result), "\1");',
        count,
    )


EDITS = (
    *(
        Edit(
            "per-dispatch binding, mapping and waiting without the GIL need the Vulkan handles",
            f"include/kompute/{name}.hpp",
            r"  private:",
            "  protected:",
        )
        for name in ("Algorithm", "Sequence", "Tensor")
    ),
    _check_results("Algorithm.cpp", 6),
    _check_results("Sequence.cpp", 2),
    _check_results("Tensor.cpp", 2),
    Edit(
        "a fence made for each submission costs hundreds of microseconds",
        "Sequence.cpp",
        r"(this->mFence = this->mDevice->createFence\(vk::FenceCreateInfo\(\)\);)",
        r"if (this->mFence) this->mDevice->resetFences(this->mFence); else \1",
    ),
    Edit(
        "the fence is reused, so it must outlive the wait",
        "Sequence.cpp",
        r"this->mDevice->destroy\(\s*this->mFence,[^;]+;",
        "",
    ),
    Edit(
        "a failed submission goes unnoticed",
        "Sequence.cpp",
        r"submit\(1, &submitInfo, this->mFence\)",
        "submit(submitInfo, this->mFence)",
    ),
    Edit(
        "a sequence can only be recorded again after its pool is reset",
        "Sequence.cpp",
        r"this->mCommandBuffer->begin\(vk::CommandBufferBeginInfo\(\)\);",
        "this->mDevice->resetCommandPool(*this->mCommandPool);\n"
        "    this->mCommandBuffer->begin({ vk::CommandBufferUsageFlagBits::eOneTimeSubmit });",
    ),
    Edit(
        "storage-only tensors cannot be copied, and the other kind keeps a host copy",
        "Tensor.cpp",
        r"return vk::BufferUsageFlagBits::eStorageBuffer;",
        "return vk::BufferUsageFlagBits::eStorageBuffer | vk::BufferUsageFlagBits::eTransferSrc |"
        " vk::BufferUsageFlagBits::eTransferDst;",
    ),
    Edit(
        "the constructor allocates before a subclass can choose how, and leaks if that fails",
        "Tensor.cpp",
        r"this->rebuild\(data, elementTotalCount, elementMemorySize\);",
        "",
    ),
    Edit(
        "the first memory type that fits is often uncached or unmapped, so a subclass chooses",
        "include/kompute/Tensor.hpp",
        r"(void\* mRawData;)",
        r"\1 uint32_t mMemoryType = 0;",
    ),
    Edit(
        "the first memory type that fits is often uncached or unmapped, so a subclass chooses",
        "Tensor.cpp",
        r"(uint32_t memoryTypeIndex = -1;)",
        r"memoryRequirements.memoryTypeBits = 1u << mMemoryType; memoryPropertyFlags = {}; \1",
    ),
    Edit(
        "the size in bytes wraps at 4 GiB",
        "Tensor.cpp",
        r"uint32_t(\sTensor::memorySize\(\)\s*\{\s*return )",
        r"uint64_t\1(uint64_t)",
    ),
    Edit(
        "the size in bytes wraps at 4 GiB",
        "include/kompute/Tensor.hpp",
        r"uint32_t memorySize\(\);",
        "uint64_t memorySize();",
    ),
)


def main(pristine: Path, edited: Path) -> None:
    """Write the edited sources, leaving files that are already right untouched."""
    sources = {
        path.relative_to(pristine / "src").as_posix(): path.read_text(encoding="utf-8")
        for path in (pristine / "src").rglob("*.?pp")
    }
    for edit in EDITS:
        sources[edit.file], count = re.subn(edit.pattern, edit.replacement, sources[edit.file])
        if count != edit.matches:
            sys.exit(
                f"Kompute's {edit.file}: the edit for '{edit.reason}' "
                f"matched {count} times instead of {edit.matches}"
            )
    for name, text in sources.items():
        target = edited / "src" / name
        if not target.exists() or target.read_text(encoding="utf-8") != text:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

# The conda-forge toolchain. Activate the environment, then run `pip install .`.
name: gc_backend
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - fmt
  - libvulkan-headers
  - libvulkan-loader
  - shaderc>=2026.3
  - spirv-tools
  - mesa-lavapipe>=26.2
  - vulkan-validation-layers

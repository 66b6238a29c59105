# Builds the package _gc_backend_native: Kompute with its binding, pyshaderc, and the SPIR-V.
# It stands apart from gc_backend so that a checkout that shadows the installed package finds it.
cmake_minimum_required(VERSION 3.25...4.1)
project(gc_backend LANGUAGES NONE)

set(GC_BACKEND_SDIST_DIR "$ENV{GC_BACKEND_SDIST_DIR}" CACHE PATH
  "A folder that holds the source releases in cmake/sources.txt, which are otherwise downloaded")
option(GC_BACKEND_BUILD_SHADERS "Ship SPIR-V; without it, every shader compiles on first use" ON)

include(cmake/SystemPackages.cmake)
include(cmake/Sources.cmake)

execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 3 CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# The package is laid out in the build folder as it is installed, so the shader step can import it.
set(package _gc_backend_native)
set(stage "${PROJECT_BINARY_DIR}/${package}")
file(CONFIGURE OUTPUT "${stage}/__init__.py"
  CONTENT "\"\"\"The native code and SPIR-V of gc_backend. Private.\"\"\"\n")
file(CONFIGURE OUTPUT "${stage}/compiler_version.txt" CONTENT "${SHADERC_IDENTITY}\n")
install(FILES "${stage}/__init__.py" "${stage}/compiler_version.txt" DESTINATION ${package})

# Kompute
set(kp_edited "${PROJECT_BINARY_DIR}/kp")
set(kp_sources Algorithm.cpp Sequence.cpp Tensor.cpp)
list(TRANSFORM kp_sources PREPEND "${kp_edited}/src/")
add_custom_command(OUTPUT ${kp_sources}
  COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/native/edit_kompute.py"
    "${kp_SOURCE}" "${kp_edited}"
  COMMAND "${CMAKE_COMMAND}" -E touch ${kp_sources}
  DEPENDS native/edit_kompute.py
  COMMENT "Editing Kompute" VERBATIM)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
pybind11_add_module(kompute MODULE ${kp_sources} ${native_sources})
target_include_directories(kompute PRIVATE "${kp_edited}/src/include")
target_compile_definitions(kompute PRIVATE KOMPUTE_OPT_LOG_LEVEL_DISABLED=1)
# Kompute uses std::uint64_t without its header, which newer standard libraries do not bring along.
target_compile_options(kompute PRIVATE "SHELL:-include cstdint")
target_link_libraries(kompute PRIVATE system::vulkan system::fmt)
# As one unit, vulkan.hpp is parsed once.
set_target_properties(kompute PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${stage}" UNITY_BUILD ON)
install(TARGETS kompute DESTINATION ${package})
install(FILES "${kp_SOURCE}/LICENSE" DESTINATION ${package}/licenses/kompute)

# pyshaderc
add_custom_command(OUTPUT "${stage}/pyshaderc/_pyshaderc.c" "${stage}/pyshaderc/__init__.py"
  COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/cmake/prepare_pyshaderc.py"
    "${pyshaderc_SOURCE}" "${stage}/pyshaderc"
  DEPENDS cmake/prepare_pyshaderc.py
  COMMENT "Editing pyshaderc" VERBATIM)
Python_add_library(_pyshaderc MODULE WITH_SOABI "${stage}/pyshaderc/_pyshaderc.c")
target_link_libraries(_pyshaderc PRIVATE system::shaderc)
set_target_properties(_pyshaderc PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${stage}/pyshaderc" LINKER_LANGUAGE CXX)
install(TARGETS _pyshaderc DESTINATION ${package}/pyshaderc)
install(FILES "${stage}/pyshaderc/__init__.py" DESTINATION ${package}/pyshaderc)
install(FILES "${pyshaderc_SOURCE}/LICENSE" DESTINATION ${package}/licenses/pyshaderc)

# Shaders. The build leaves the user's cache alone unless GC_BACKEND_CACHE names one.
set(shader_cache "$ENV{GC_BACKEND_CACHE}")
if(NOT shader_cache)
  set(shader_cache "${PROJECT_BINARY_DIR}/shader-cache")
endif()
add_custom_target(shaders
  COMMAND "${CMAKE_COMMAND}" -E env "GC_BACKEND_CACHE=${shader_cache}"
    --modify "PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}"
    "${Python_EXECUTABLE}" -B "${PROJECT_SOURCE_DIR}/build_shaders.py"
    --out "${PROJECT_BINARY_DIR}/spirv"
  USES_TERMINAL VERBATIM)
add_dependencies(shaders _pyshaderc)
if(GC_BACKEND_BUILD_SHADERS)
  set_target_properties(shaders PROPERTIES EXCLUDE_FROM_ALL OFF)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/spirv" DESTINATION ${package})
endif()
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY shaders DESTINATION gc_backend)
endif()

# Finds the system's packages, and names those that are missing. Defines the targets
# system::vulkan, system::fmt and system::shaderc, and SHADERC_IDENTITY.

include(CheckLanguage)
include(CheckSourceCompiles)

macro(require found what debian conda)
  if(NOT ${found})
    string(APPEND missing "  ${what}: ${debian} (Debian) or ${conda} (conda-forge)\n")
  endif()
endmacro()

macro(stop_if_missing)
  if(missing)
    message(FATAL_ERROR "gc_backend needs system packages that are not installed:\n${missing}")
  endif()
endmacro()

check_language(CXX)
require(CMAKE_CXX_COMPILER "a C++ compiler" g++ cxx-compiler)
stop_if_missing()
enable_language(C CXX)

# An active conda environment comes before the system's folders.
list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan.hpp)
find_library(VULKAN_LIBRARY vulkan)
find_path(FMT_INCLUDE_DIR fmt/format.h)
find_library(SHADERC_LIBRARY shaderc)
require(Python_FOUND "Python 3.11 or later, with its headers" python3-dev python)
require(VULKAN_INCLUDE_DIR "the Vulkan headers" libvulkan-dev libvulkan-headers)
require(VULKAN_LIBRARY "the Vulkan loader" libvulkan-dev libvulkan-loader)
require(FMT_INCLUDE_DIR "fmt" libfmt-dev fmt)
require(SHADERC_LIBRARY "shaderc" libshaderc-dev shaderc)
stop_if_missing()

add_library(system::vulkan INTERFACE IMPORTED)
target_include_directories(system::vulkan INTERFACE "${VULKAN_INCLUDE_DIR}")
target_link_libraries(system::vulkan INTERFACE "${VULKAN_LIBRARY}")

add_library(system::fmt INTERFACE IMPORTED)
target_include_directories(system::fmt INTERFACE "${FMT_INCLUDE_DIR}")
target_compile_definitions(system::fmt INTERFACE FMT_HEADER_ONLY)

add_library(system::shaderc INTERFACE IMPORTED)
cmake_path(GET SHADERC_LIBRARY PARENT_PATH shaderc_dir)
set(CMAKE_REQUIRED_LIBRARIES "${SHADERC_LIBRARY}")
check_source_compiles(CXX [[
  extern "C" void* shaderc_compiler_initialize();
  int main() { return !shaderc_compiler_initialize(); }
]] SHARED_SHADERC_LINKS)
unset(CMAKE_REQUIRED_LIBRARIES)

if(SHARED_SHADERC_LINKS)
  file(GLOB shaderc_parts "${SHADERC_LIBRARY}" "${shaderc_dir}/libglslang.so"
    "${shaderc_dir}/libSPIRV-Tools-opt.so")
  target_link_libraries(system::shaderc INTERFACE "${SHADERC_LIBRARY}")
else()
  # Debian 12's libshaderc.so has undefined symbols, so its parts are linked statically.
  foreach(part shaderc_combined glslang MachineIndependent OSDependent OGLCompiler GenericCodeGen
      SPIRV SPIRV-Tools-opt SPIRV-Tools)
    find_library(STATIC_${part} lib${part}.a HINTS "${shaderc_dir}")
    require(STATIC_${part} lib${part}.a "libshaderc-dev, glslang-dev and spirv-tools" shaderc)
    list(APPEND shaderc_parts "${STATIC_${part}}")
  endforeach()
  stop_if_missing()
  target_link_libraries(system::shaderc INTERFACE "$<LINK_GROUP:RESCAN,${shaderc_parts}>")
  target_link_options(system::shaderc INTERFACE "LINKER:--exclude-libs,ALL")
endif()

# Stored SPIR-V is keyed on this. shaderc's version alone would miss a new glslang or optimiser.
foreach(part IN LISTS shaderc_parts)
  file(SHA256 "${part}" digest)
  string(SHA256 shaderc_digest "${shaderc_digest}${digest}")
endforeach()
string(SUBSTRING "${shaderc_digest}" 0 12 shaderc_digest)
file(STRINGS "${shaderc_dir}/pkgconfig/shaderc.pc" shaderc_version REGEX "^Version: ")
string(REPLACE "Version: " "" shaderc_version "${shaderc_version}")
set(SHADERC_IDENTITY "shaderc ${shaderc_version} (${shaderc_digest})")
message(STATUS "Using ${SHADERC_IDENTITY} from ${shaderc_dir}")

# Fetches and unpacks the source releases pinned in sources.txt. Sets kp_SOURCE and pyshaderc_SOURCE.

function(unpack_releases)
  set(pins_file "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/sources.txt")
  set(folder "${PROJECT_BINARY_DIR}/releases")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${pins_file}")
  file(STRINGS "${pins_file}" pins)

  foreach(pin IN LISTS pins)
    string(REGEX MATCH "^(.+)==(.+) --hash=sha256:(.+)$" _ "${pin}")
    set(release "${CMAKE_MATCH_1}-${CMAKE_MATCH_2}")
    set(expected "${CMAKE_MATCH_3}")
    set(${CMAKE_MATCH_1}_SOURCE "${folder}/${release}" PARENT_SCOPE)
    if(EXISTS "${folder}/${release}.unpacked")
      continue()
    endif()

    set(archive "${folder}/${release}.tar.gz")
    if(GC_BACKEND_SDIST_DIR)
      set(archive "${GC_BACKEND_SDIST_DIR}/${release}.tar.gz")
    elseif(NOT EXISTS "${archive}")
      execute_process(COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps
        --no-build-isolation --require-hashes --disable-pip-version-check
        --requirement "${pins_file}" --dest "${folder}")
    endif()
    if(NOT EXISTS "${archive}")
      message(FATAL_ERROR "${archive} is missing. Let pip reach a package index, or set "
        "GC_BACKEND_SDIST_DIR to a folder that holds the releases listed in ${pins_file}.")
    endif()

    file(SHA256 "${archive}" actual)
    if(NOT actual STREQUAL expected)
      message(FATAL_ERROR "${archive} has the SHA-256 ${actual}; expected ${expected}.")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${folder}")
    file(TOUCH "${folder}/${release}.unpacked")
  endforeach()
endfunction()

unpack_releases()

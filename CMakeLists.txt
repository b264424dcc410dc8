# The C library alone: the verifier and the CPU solver. docs/c.md says how to use it.
cmake_minimum_required(VERSION 3.16)

file(STRINGS equihash/_version.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(equihash VERSION ${version} DESCRIPTION "An Equihash verifier and solver" LANGUAGES C)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES
   AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CMAKE_BUILD_TYPE Release)
endif()

add_library(equihash
    csrc/blake2b.c csrc/capacity.c csrc/params.c csrc/recover.c csrc/rounds.c csrc/solve.c
    csrc/solver.c csrc/tables.c csrc/verify.c)
target_compile_features(equihash PRIVATE c_std_11)
add_library(equihash::equihash ALIAS equihash)
target_include_directories(equihash PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(equihash PROPERTIES
    PUBLIC_HEADER csrc/equihash.h
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden
    DEFINE_SYMBOL EQUIHASH_EXPORTS
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR})

# Its paths start from the file's own place, so that `cmake --install --prefix` can move it.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_headers ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(csrc/equihash.pc.in equihash.pc @ONLY)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/equihash)
write_basic_package_version_file(equihashConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS equihash EXPORT equihashConfig)
install(EXPORT equihashConfig NAMESPACE equihash:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/equihashConfigVersion.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/equihash.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

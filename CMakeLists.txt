cmake_minimum_required(VERSION 3.22)
# FindHDF5 needs the C language.
project(mixtide VERSION 0.1.0 LANGUAGES C CXX)

option(MIXTIDE_TESTS "Build the tests" OFF)
option(MIXTIDE_BENCH "Build the benchmark programs" OFF)
option(MIXTIDE_PYTHON "Build the Python package; needs nanobind" OFF)
option(MIXTIDE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(MIXTIDE_WERROR "Treat compiler warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile several files as one unit, which reads their headers once" ON)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(engine)
add_subdirectory(algorithms)
add_subdirectory(io)
add_subdirectory(gpu)
add_subdirectory(app)

if(MIXTIDE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(python)
endif()

if(MIXTIDE_TESTS OR MIXTIDE_BENCH)
  add_library(fault_shim MODULE bench/fault_shim.cpp)
  target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS})
endif()

if(MIXTIDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(MIXTIDE_BENCH)
  add_subdirectory(bench)
endif()

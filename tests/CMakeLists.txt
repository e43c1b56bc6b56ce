find_package(GTest REQUIRED)

add_library(mixtide_test_support STATIC
  support/oracle.cpp support/scratch.cpp support/synthetic.cpp support/thread_ranks.cpp)
target_include_directories(mixtide_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(mixtide_test_support PUBLIC mixtide_engine mixtide_model GTest::gmock GTest::gtest)

add_library(mixtide_test_arrays STATIC support/arrays.cpp)
target_link_libraries(mixtide_test_arrays PUBLIC mixtide_test_support PRIVATE HDF5::HDF5 MPI::MPI_CXX)
target_compile_options(mixtide_test_arrays PRIVATE -O1)

include(GoogleTest)
add_custom_target(unit_tests)

# mixtide_add_tests(NAME LABEL unit|integration|full SOURCES ... LIBRARIES ...)
# `unit` tests also run under the sanitizers; `full` ones only with deploy/test.sh --full.
function(mixtide_add_tests name)
  cmake_parse_arguments(TEST "" "LABEL" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  target_link_libraries(${name} PRIVATE mixtide_test_support ${TEST_LIBRARIES} GTest::gtest_main)
  # The code under test is optimised; optimising test bodies as hard only lengthens the build.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${TEST_LABEL} TIMEOUT 600)
  if(TEST_LABEL STREQUAL "unit")
    add_dependencies(unit_tests ${name})
  endif()
endfunction()

add_subdirectory(algorithms)
add_subdirectory(engine)
add_subdirectory(fuzz)
add_subdirectory(gpu)
add_subdirectory(io)
add_subdirectory(app)
add_subdirectory(integration)
add_subdirectory(cluster)
if(MIXTIDE_PYTHON)
  add_subdirectory(python)
endif()

# The unit tests of the layers below app/.
add_custom_target(layer_tests)
add_dependencies(layer_tests engine_test algorithms_tests io_tests gpu_kernel_tests)

if(MIXTIDE_SANITIZE)
  # These take longer to optimise than their tests take to run.
  foreach(target mixtide_io mixtide_app mixtide_cli mixtide_fuzz_targets engine_test io_tests app_tests)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endif()

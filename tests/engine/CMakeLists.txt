mixtide_add_tests(engine_test LABEL unit
  SOURCES graph_test.cpp layout_test.cpp pass_test.cpp reduction_test.cpp resources_test.cpp scheduling_test.cpp)
target_include_directories(engine_test PRIVATE ${PROJECT_SOURCE_DIR}/engine/src)

add_executable(engine_mpi_test mpi_test.cpp)
target_link_libraries(engine_mpi_test PRIVATE mixtide_test_support MPI::MPI_CXX GTest::gtest_main)
target_compile_options(engine_mpi_test PRIVATE -O1)
add_test(NAME Mpi.ThreeRanks
  COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:engine_mpi_test> --gtest_filter=Mpi.*)
set_tests_properties(Mpi.ThreeRanks PROPERTIES LABELS integration TIMEOUT 120 ENVIRONMENT
  "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1;\
PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")
add_test(NAME Mpi.NoLauncher COMMAND engine_mpi_test --gtest_filter=NoLauncher.*)
set_tests_properties(Mpi.NoLauncher PROPERTIES LABELS integration TIMEOUT 120)

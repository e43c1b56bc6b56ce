mixtide_add_tests(io_tests LABEL unit
  SOURCES arrays_test.cpp lists_test.cpp models_test.cpp mutation_test.cpp outputs_test.cpp protocols_test.cpp scanned.cpp
    skipping_test.cpp
  LIBRARIES mixtide_io mixtide_fuzz_targets mixtide_test_arrays)

mixtide_add_tests(io_full_tests LABEL full
  SOURCES scale_test.cpp scanned.cpp
  LIBRARIES mixtide_io mixtide_test_arrays)

add_test(NAME Predictions.OnThreeRanks
  COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:io_tests> --gtest_filter=Predictions.*)
set_tests_properties(Predictions.OnThreeRanks PROPERTIES LABELS integration TIMEOUT 120 ENVIRONMENT
  "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1;PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")

mixtide_add_tests(algorithms_tests LABEL unit
  SOURCES harness.cpp kernels_test.cpp seeding_test.cpp training_test.cpp
  LIBRARIES mixtide_algorithms)

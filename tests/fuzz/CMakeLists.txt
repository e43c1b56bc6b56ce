option(MIXTIDE_FUZZ "Build the libFuzzer program, as tests/fuzz/run.sh does" OFF)

add_library(mixtide_fuzz_targets STATIC seeds.cpp targets.cpp)
target_include_directories(mixtide_fuzz_targets PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/io/src)
target_link_libraries(mixtide_fuzz_targets PRIVATE mixtide_io fmt::fmt PkgConfig::codecs)
target_compile_options(mixtide_fuzz_targets PRIVATE -O1)

if(MIXTIDE_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE mixtide_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

# The plain model types are a target of their own, so that io can use them and nothing else of this folder.
add_library(mixtide_model INTERFACE)
target_include_directories(mixtide_model INTERFACE model/include)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cpp speech/*.cpp src/*.cpp)
add_library(mixtide_algorithms STATIC ${sources})
target_include_directories(mixtide_algorithms PUBLIC include PRIVATE .)
target_link_libraries(mixtide_algorithms PUBLIC mixtide_engine mixtide_model PRIVATE fmt::fmt hwy::hwy)

# Highway compiles these once for each instruction set, and can repeat only one file in a translation unit.
file(GLOB vector_sources CONFIGURE_DEPENDS cpu/*routines.cpp speech/lanes.cpp)
set_source_files_properties(${vector_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(MIXTIDE_SANITIZE)
  # With its loops unrolled and instrumented, it takes GCC many minutes.
  set_source_files_properties(cpu/matrix_routines.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()

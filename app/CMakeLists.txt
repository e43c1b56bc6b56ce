file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mixtide_app STATIC ${sources})
target_include_directories(mixtide_app PUBLIC include)
target_compile_definitions(mixtide_app PRIVATE MIXTIDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(mixtide_app
  PUBLIC mixtide_engine mixtide_algorithms mixtide_io mixtide_gpu
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

# All of the command line but main(), so that tests can reach it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(mixtide_cli STATIC ${sources})
file(READ cli/submit/job.sh job_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cli/submit/job.sh)
configure_file(cli/submit/job_script.hpp.in generated/job_script.hpp @ONLY)
target_include_directories(mixtide_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(mixtide_cli
  PUBLIC mixtide_app
  PRIVATE Boost::program_options fmt::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)

# Neither holds a hot loop.
foreach(target mixtide_app mixtide_cli)
  target_compile_options(${target} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
endforeach()

add_executable(mixtide_program cli/main.cpp)
set_target_properties(mixtide_program PROPERTIES OUTPUT_NAME mixtide)
target_link_libraries(mixtide_program PRIVATE mixtide_cli)

include(package/Package.cmake)

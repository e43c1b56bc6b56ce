# The extension module. It holds all layers and exports none of their symbols, so it cannot clash with other
# modules' copies of a library.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
# Its own code is not ours to lint.
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
target_compile_options(nanobind-static PRIVATE -w)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/app)
target_link_libraries(_core PRIVATE mixtide_cli fmt::fmt)
target_compile_options(_core PRIVATE -O1)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/mixtide)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS _core LIBRARY DESTINATION mixtide COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS mixtide_program RUNTIME DESTINATION mixtide/bin COMPONENT python EXCLUDE_FROM_ALL)

# With this folder on PYTHONPATH, the package runs from the build.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mixtide mixtide/*.py)
file(MAKE_DIRECTORY ${package})
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/mixtide/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

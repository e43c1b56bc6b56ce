# The installed package: the program, and all layers in one shared library that exports only the public API.
# Its users therefore need no headers or CMake files of MPI, HDF5, oneTBB or CUDA.
file(GLOB public_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} include/mixtide/*.hpp)
list(APPEND public_headers
  algorithms/include/mixtide/frontend.hpp
  algorithms/include/mixtide/adaptation.hpp
  algorithms/include/mixtide/training.hpp
  algorithms/model/include/mixtide/classifier.hpp
  algorithms/model/include/mixtide/model.hpp
  engine/include/mixtide/error.hpp
  engine/include/mixtide/limits.hpp
  engine/include/mixtide/observer.hpp)
list(TRANSFORM public_headers PREPEND ${PROJECT_SOURCE_DIR}/)
list(TRANSFORM public_headers REPLACE "/mixtide/[a-z]+\\.hpp$" "" OUTPUT_VARIABLE public_folders)
list(REMOVE_DUPLICATES public_folders)

add_library(mixtide_library SHARED $<TARGET_OBJECTS:mixtide_app>)
add_library(mixtide::mixtide ALIAS mixtide_library)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(mixtide_library PROPERTIES
  OUTPUT_NAME mixtide
  EXPORT_NAME mixtide
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION}
  # Structures gain fields between minor releases.
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(mixtide_library INTERFACE cxx_std_20)
target_include_directories(mixtide_library INTERFACE "$<BUILD_INTERFACE:${public_folders}>")
target_link_libraries(mixtide_library PRIVATE mixtide_app)
target_link_options(mixtide_library PRIVATE "LINKER:--version-script=${exports}")

# Libraries from modules or conda are still found once the environment that built us is gone.
set_target_properties(mixtide_program mixtide_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake ends their search path with an empty entry, and libraries are sought in the user's current folder.
set_target_properties(mixtide_program mixtide_library PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/mixtide)
install(TARGETS mixtide_program)
install(TARGETS mixtide_library EXPORT mixtide INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${public_headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/mixtide)
install(EXPORT mixtide NAMESPACE mixtide:: FILE mixtideConfig.cmake DESTINATION ${package_folder})

include(CMakePackageConfigHelpers)
write_basic_package_version_file(mixtideConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mixtideConfigVersion.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

mixtide_add_tests(app_tests LABEL unit
  SOURCES command_line_test.cpp session_test.cpp
  LIBRARIES mixtide_cli)
target_include_directories(app_tests PRIVATE ${PROJECT_SOURCE_DIR}/app)

# Built with the tests, so that the linters see them; the package test builds them as a user would.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples EXCLUDE_FROM_ALL)

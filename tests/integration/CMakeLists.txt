# These drive the real program with pytest, and check its files with h5py and NumPy.
if(NOT MIXTIDE_TEST_PYTHON)
  foreach(candidate python3 /usr/bin/python3)
    execute_process(COMMAND ${candidate} -c "import h5py, pytest, sys; print(sys.executable)"
      RESULT_VARIABLE status OUTPUT_VARIABLE python OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(status EQUAL 0)
      set(MIXTIDE_TEST_PYTHON ${python} CACHE FILEPATH "A Python with h5py and pytest")
      break()
    endif()
  endforeach()
endif()
if(NOT MIXTIDE_TEST_PYTHON)
  message(WARNING "The integration tests will fail: install python3-h5py and python3-pytest.")
  set(MIXTIDE_TEST_PYTHON python3)
endif()

add_library(flaky MODULE flaky_storage.cpp)
target_link_libraries(flaky PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(flaky PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(environment
  PYTHONDONTWRITEBYTECODE=1
  MIXTIDE_BUILD=${PROJECT_BINARY_DIR}
  MIXTIDE_CMAKE=${CMAKE_COMMAND}
  MIXTIDE_MPIEXEC=${MPIEXEC_EXECUTABLE}
  CXX=${CMAKE_CXX_COMPILER})

function(add_pytest label name)
  add_test(NAME program.${name}
    COMMAND ${MIXTIDE_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider
      --basetemp=${CMAKE_CURRENT_BINARY_DIR}/${name} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(program.${name} PROPERTIES LABELS ${label} TIMEOUT 1200 ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endfunction()

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file ${files})
  string(REGEX REPLACE "^test_|\\.py$" "" name ${file})
  if(name MATCHES "^large")
    add_pytest(full ${name})
  else()
    add_pytest(integration ${name})
  endif()
endforeach()

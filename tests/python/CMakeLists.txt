# These import the package from the build, with the Python that it was built for.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file ${files})
  string(REGEX REPLACE "^test_|\\.py$" "" name ${file})
  set(label integration)
  if(name MATCHES "^large")
    set(label full)
  endif()
  add_test(NAME python.${name}
    COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider
      --basetemp=${CMAKE_CURRENT_BINARY_DIR}/${name} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(python.${name} PROPERTIES LABELS ${label} TIMEOUT 3000
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;MIXTIDE_MPIEXEC=${MPIEXEC_EXECUTABLE}"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()

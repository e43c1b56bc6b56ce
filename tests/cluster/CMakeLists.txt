set(environment
  PYTHONDONTWRITEBYTECODE=1
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/integration
  MIXTIDE_BUILD=${PROJECT_BINARY_DIR}
  MIXTIDE_MPIEXEC=${MPIEXEC_EXECUTABLE})
set(pytest ${MIXTIDE_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider)

add_test(NAME cluster.submit COMMAND ${pytest} --basetemp=${CMAKE_CURRENT_BINARY_DIR}/submit
  ${CMAKE_CURRENT_SOURCE_DIR}/test_submit.py)
set_tests_properties(cluster.submit PROPERTIES LABELS integration TIMEOUT 600 ENVIRONMENT "${environment}")

# Each case gets a throwaway cluster of its own, and is skipped where none can be made.
function(add_cluster_case label scheduler file case)
  set(name cluster.${scheduler}.${case})
  add_test(NAME ${name}
    COMMAND ${PROJECT_SOURCE_DIR}/deploy/throwaway-cluster.sh ${scheduler} --
      ${pytest} --basetemp=${CMAKE_CURRENT_BINARY_DIR}/${name} ${CMAKE_CURRENT_SOURCE_DIR}/${file}::test_${case})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1200 SKIP_RETURN_CODE 77
    ENVIRONMENT "${environment};MIXTIDE_TEST_SCHEDULER=${scheduler}")
endfunction()

add_cluster_case(integration none test_hosts.py three_hosts)
add_cluster_case(full none test_hosts.py dead_link)

add_cluster_case(integration sge test_jobs.py slot_range)
add_cluster_case(full slurm test_jobs.py slot_range)
foreach(scheduler sge slurm)
  foreach(case experiment bad_input time_limit schedulers_warning deletion killed_ranks lost_node lost_first_node
      plain_script)
    add_cluster_case(full ${scheduler} test_jobs.py ${case})
  endforeach()
endforeach()

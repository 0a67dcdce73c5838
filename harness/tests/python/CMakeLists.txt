# Tests of Python ranks. Each runs on the interpreter, and so on the PyTorch, that it tests.
set(shared LABEL pytorch ENVIRONMENT
    "SHARDPROOF_REFERENCE=$<TARGET_FILE:shardproof-reference>"
    "SHARDPROOF_PRINT_LAYOUTS=$<TARGET_FILE:print_layouts>")
set(present PYTHON pytorch ${shared})
set(old PYTHON old_pytorch ${shared})

foreach(name broken_code cluster environments examples fork_server per_rank protocol release_table
             repro restart_python shard_arithmetic sound_code)
  add_pytest(python/${name} test_${name}.py ${present})
endforeach()
add_pytest(python/faults test_careless_store.py ${present})
add_pytest(python/planted_bugs test_planted_subject.py ${present})
add_pytest(python/learning_rate test_learning_rate.py SELECT "not old_release" ${present})
add_pytest(python/training test_lost_training_state.py SELECT "not old_release" ${present})

add_pytest(python/old/learning_rate test_learning_rate.py SELECT old_release ${old})
add_pytest(python/old/training test_lost_training_state.py SELECT old_release ${old})
add_pytest(python/old/fork_server test_fork_server.py SELECT like_new_processes ${old})
add_pytest(python/old/protocol test_protocol.py SELECT python_rank ${old})

file(GLOB folders LIST_DIRECTORIES true "${PROJECT_SOURCE_DIR}/scenarios/*")
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME topic)
  if(IS_DIRECTORY "${folder}" AND NOT topic MATCHES "^(bench|gpu)$")
    add_pytest(pytorch/${topic} test_scenarios.py SELECT "[${topic}]" ${present})
  endif()
endforeach()

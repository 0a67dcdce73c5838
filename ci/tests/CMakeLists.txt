add_python_check(doubles/ci_gpu test_gpu)
set_property(TEST doubles/ci_gpu APPEND PROPERTY ENVIRONMENT
             "SHARDPROOF_ON_DOUBLES=$<TARGET_FILE_DIR:doubles>/shardproof")

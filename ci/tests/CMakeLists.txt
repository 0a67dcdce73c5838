add_pytest(doubles/ci_gpu test_gpu.py PYTHON checks
           ENVIRONMENT "SHARDPROOF_ON_DOUBLES=$<TARGET_FILE_DIR:doubles>/shardproof")

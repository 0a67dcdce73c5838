set(sources entries.cpp module.cpp optimizer.cpp optimizer_kinds.cpp)
target_sources(shardproof_library PRIVATE ${sources})
shardproof_compile_together(shardproof_library FILES ${sources})

set(sources dict_reader.cpp module.cpp optimizer.cpp optimizer_adapters.cpp)
target_sources(shardproof_library PRIVATE ${sources})
shardproof_compile_together(shardproof_library FILES ${sources})

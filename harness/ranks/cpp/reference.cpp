// The program behind `--subject reference`.
#include "shardproof/subject.h"

std::unique_ptr<shardproof::Subject> shardproof::make_subject() {
  return std::make_unique<ReferenceSubject>();
}

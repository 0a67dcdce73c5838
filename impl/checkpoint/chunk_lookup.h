// Finds the chunks that a member of a load needs, where the chunk table has them in lists.
//
// The work is divided by key. Each member tells an item's owner (plan/rounds.h) which boxes it
// wants. The owner reads and checks the item's list, and answers with the chunks that overlap them.
// So each list is read once, and a member learns of no chunk that it does not read.
#pragma once

#include <map>
#include <vector>

#include "checkpoint/saved_state.h"
#include "formats/dcp/chunk_table.h"
#include "plan/rounds.h"

namespace shardproof::detail {

// The work of the first Rounds::all_to_all.
Rounds::Messages chunk_queries(const SavedState& saved, const Manifest& target,
                               const std::vector<Pairing>& pairings, int members);

// The work of the second. `read` returns the chunks of the item with that number.
Rounds::Messages answer_queries(const SavedState& saved, const Rounds::Messages& queries,
                                const std::function<std::vector<Chunk>(int item)>& read);

// Gives the saved state the chunks in the answers. Returns, by item, the errors of those whose
// chunks do not pass `check_chunks`.
std::map<int, Error> accept_answers(SavedState& saved, const Rounds::Messages& answers);

}  // namespace shardproof::detail

#include "checkpoint/chunk_lookup.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// One of a member's tensors that is filled from an item. A member may have several for one item.
struct ChunkQuery {
  int item;
  int member;
  std::string_view boxes;
};

// An answer is the item, and then 0 and a list of chunks, or 1 and the message of a `corrupt`.
void answer_item(Item item, std::span<const ChunkQuery> queries, std::vector<WireWriter>& out) {
  std::optional<std::string> damage;
  try {
    check_chunks(item);
  } catch (const Error& error) {
    damage = error.what();
  }
  std::vector<const Box*> boxes;
  boxes.reserve(item.chunks.size());
  for (const Chunk& chunk : item.chunks) boxes.push_back(&chunk.box);
  const BoxSet stored(boxes);

  std::vector<int> found;
  for (auto query = queries.begin(); query != queries.end();) {
    const int member = query->member;
    out[member].number(query->item);
    out[member].number(damage.has_value());
    found.clear();
    for (; query != queries.end() && query->member == member; ++query) {
      for (WireReader in(query->boxes); !damage && !in.done();) {
        for (const int chunk : stored.overlapping(in.box())) found.push_back(chunk);
      }
    }
    if (damage) {
      out[member].text(*damage);
      continue;
    }
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    out[member].number(std::ssize(found));
    for (const int chunk : found) write_chunk(out[member], item.chunks[chunk]);
  }
}

}  // namespace

Rounds::Messages chunk_queries(const SavedState& saved, const Manifest& target,
                               const std::vector<Pairing>& pairings, int members) {
  std::vector<WireWriter> out(members);
  for (const Pairing& pairing : pairings) {
    const int number = pairing.source->id;
    if (saved.is_inner(number)) continue;
    WireWriter boxes;
    for (const ShardSpec& shard : target.tensors[pairing.target].shards) {
      for (const Piece& piece : shard.pieces) boxes.box(piece.box);
    }
    WireWriter& message = out[owner_of(number, members)];
    message.number(number);
    message.text(boxes.take());
  }
  return take_all(out);
}

Rounds::Messages answer_queries(const SavedState& saved, const Rounds::Messages& queries,
                                const std::function<std::vector<Chunk>(int item)>& read) {
  std::map<int, std::vector<ChunkQuery>> by_item;
  for (int member = 0; member < std::ssize(queries); ++member) {
    for (WireReader in(queries[member]); !in.done();) {
      const ChunkQuery query{in.small_number(), member, in.text()};
      by_item[query.item].push_back(query);
    }
  }
  std::vector<WireWriter> out(queries.size());
  for (const auto& [number, asked] : by_item) {
    Item item = saved.item(number);
    item.chunks = read(number);
    answer_item(std::move(item), asked, out);
  }
  return take_all(out);
}

std::map<int, Error> accept_answers(SavedState& saved, const Rounds::Messages& answers) {
  std::map<int, Error> damaged;
  for (const std::string& message : answers) {
    for (WireReader in(message); !in.done();) {
      const int number = in.small_number();
      if (in.number() != 0) {
        damaged.emplace(number, Error(ErrorKind::corrupt, std::string(in.text())));
        continue;
      }
      std::vector<Chunk> chunks(in.count());
      const size_t dims = saved.manifest.tensors[number].shape.size();
      for (Chunk& chunk : chunks) chunk = read_chunk(in, dims);
      saved.set_chunks(number, std::move(chunks));
    }
  }
  return damaged;
}

}  // namespace shardproof::detail

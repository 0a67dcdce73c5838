#include "checkpoint/index_stream.h"

#include <algorithm>
#include <utility>

#include "base/wire.h"

namespace shardproof::detail {

IndexStream::IndexStream(const SavePlan& plan, int64_t window_chunks) : plan_(plan), bounds_{0} {
  int64_t chunks = 0;
  for (int item = 0; item < std::ssize(plan.chunk_estimates); ++item) {
    if (chunks >= window_chunks) {
      bounds_.push_back(item);
      chunks = 0;
    }
    chunks += plan.chunk_estimates[item];
  }
  bounds_.push_back(static_cast<int>(plan.chunk_estimates.size()));
}

std::vector<int> IndexStream::schedule() const {
  if (windows() == 1) return {0};
  std::vector<int> order(kIndexPasses * windows());
  for (int i = 0; i < std::ssize(order); ++i) order[i] = i % windows();
  return order;
}

std::vector<std::string> IndexStream::reports(int member,
                                              const std::vector<Location>& locations) const {
  std::vector<WireWriter> out(windows());
  for (int window = 0; window < windows(); ++window) {
    for (int item = bounds_[window]; item < bounds_[window + 1]; ++item) {
      for (const Record& record :
           std::ranges::equal_range(plan_.records, plan_.stored_as[item], {}, &Record::item)) {
        if (record.writer != member) continue;
        const Location& location = locations[&record - plan_.records.data()];
        out[window].number(item - bounds_[window]);
        out[window].number(location.offset);
        out[window].number(location.length);
        if (plan_.index.items[item].dtype) out[window].box(record.payloads[0].box);
      }
    }
  }
  return take_all(out);
}

std::vector<Item> IndexStream::items_in(int window, const std::vector<std::string>& reports) const {
  std::vector<Item> items(plan_.index.items.begin() + bounds_[window],
                          plan_.index.items.begin() + bounds_[window + 1]);
  for (int i = 0; i < std::ssize(items); ++i) {
    if (items[i].dtype) items[i].chunks.reserve(plan_.chunk_estimates[bounds_[window] + i]);
  }
  for (int member = 0; member < std::ssize(reports); ++member) {
    for (WireReader in(reports[member]); !in.done();) {
      Item& item = items.at(in.number());
      const Location location{member, in.number(), in.number()};
      if (item.dtype) {
        item.chunks.push_back({in.box(), location});
      } else {
        item.location = location;
      }
    }
  }
  return items;
}

void IndexStream::write(std::vector<std::string> files, const Fetch& fetch,
                        const IndexSink& sink) const {
  if (windows() == 1) {
    return sink(encode(Index{std::move(files), items_in(0, fetch(0)), plan_.index.exact}));
  }
  Index head = plan_.index;
  head.files = std::move(files);
  const auto for_each_item = [&](const std::function<void(const Item&)>& visit) {
    for (int window = 0; window < windows(); ++window) {
      for (const Item& item : items_in(window, fetch(window))) visit(item);
    }
  };
  write_index(head, for_each_item, ChunksIn::lists, sink);
}

}  // namespace shardproof::detail

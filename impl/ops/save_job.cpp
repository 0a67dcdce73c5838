#include "ops/save_job.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/round_up.h"
#include "base/wire.h"
#include "checkpoint/commit.h"
#include "checkpoint/index_stream.h"
#include "ops/background_write.h"
#include "ops/exchange_builder.h"
#include "ops/record_writer.h"
#include "tensor/host_reader.h"
#include "tensor/memory.h"

namespace shardproof::detail {
namespace {

constexpr int kLeader = 0;  // The member that names the save and commits it.

class Save final : public SaveJob {
 public:
  Save(Collective collective, AgreedSave agreed, const Folder& folder, const Views& own,
       int64_t window_chunks)
      : collective_(std::move(collective)),
        own_(own),
        shared_(std::move(agreed.shared)),
        plan_(shared_->plan),
        index_(plan_, window_chunks),
        values_(std::move(agreed.values)),
        tensors_(plan_.records.size()),
        transaction_(std::make_shared<Transaction>(folder, std::move(agreed.name))) {}

  void run() override {
    const Folder& folder = transaction_->folder();
    collective_.agree(
        [&] {
          if (is_leader()) transaction_->begin();
        },
        ErrorKind::io);

    RecordWriter writer(folder, transaction_->data_file(rank()));
    std::vector<Location> locations;
    const auto write = [&](const std::vector<int>& records) {
      for (int number : own_records(records)) {
        locations.push_back(writer.write(values_[number], std::exchange(tensors_[number], {})));
      }
    };
    try {
      for (const std::vector<int>& records : plan_.rounds) {
        Buffer memory;
        assemble(
            records, [&] { memory = make_views(own_records(records), false); },
            [&] { write(records); });
      }
    } catch (const Error&) {
      writer.discard();
      throw;
    }
    finish_and_commit(collective_, [&] {
      try {
        make_views(own_records(plan_.direct), false);
        write(plan_.direct);
        writer.finish();
      } catch (...) {
        writer.discard();
        throw;
      }
      return locations;
    });
  }

  void start() override {
    const std::vector<int> records = own_records(writing_order());
    Snapshot snapshot;
    collective_.agree([&] { snapshot.memory = make_views(records, true); }, ErrorKind::io);
    for (const std::vector<int>& round : plan_.rounds) assemble(round, [] {}, [] {});
    collective_.agree(
        [&] {
          for (int number : records) {
            snapshot.records.push_back({std::move(values_[number]), std::move(tensors_[number])});
          }
          background_.emplace(transaction_, rank(), is_leader(), std::move(snapshot));
        },
        ErrorKind::io);
  }

  void finish(Transport& transport) override {
    Collective collective(transport,
                          {"wait", "wait for the save of " + transaction_->data_file(0)});
    finish_and_commit(collective,
                      [&] { return background_->finish(collective.transport().timeout); });
  }

 private:
  bool is_leader() const { return collective_.me() == kLeader; }
  int rank() const { return collective_.ranks()[collective_.me()]; }

  std::vector<int> own_records(std::vector<int> records) const {
    std::erase_if(records,
                  [&](int number) { return plan_.records[number].writer != collective_.me(); });
    return records;
  }

  // All records, in the order in which their writers write them.
  std::vector<int> writing_order() const {
    std::vector<int> order;
    for (const std::vector<int>& round : plan_.rounds) {
      order.insert(order.end(), round.begin(), round.end());
    }
    order.insert(order.end(), plan_.direct.begin(), plan_.direct.end());
    return order;
  }

  // Gives each payload of the records a view in `tensors_`. Payloads that need assembly get new
  // memory, which is returned. The others are views of the state itself or, with `copy`, are copied
  // into that memory too.
  Buffer make_views(const std::vector<int>& records, bool copy) {
    const auto room_for = [&](const Payload& payload) {
      constexpr int64_t kAlignment = 16;
      if (payload.local && !copy) return int64_t{0};
      return round_up(volume(payload.box.size) * dtype_of(payload)->size, kAlignment);
    };
    int64_t bytes = 0;
    for (int number : records) {
      for (const Payload& payload : plan_.records[number].payloads) bytes += room_for(payload);
    }
    Buffer memory = allocate_buffer(bytes);
    std::byte* next = memory.data;
    for (int number : records) {
      for (const Payload& payload : plan_.records[number].payloads) {
        View view = row_major_view(next, payload.box.size, dtype_of(payload));
        next += room_for(payload);
        if (payload.local) {
          View source = view_of(own_, shared_->own.region(*payload.local, payload.box));
          if (copy) {
            copy_values(view, source);
          } else {
            view = std::move(source);
          }
        }
        tensors_[number].push_back(std::move(view));
      }
    }
    return memory;
  }

  Dtype dtype_of(const Payload& payload) const {
    return shared_->merged.global_tensors[payload.tensor].dtype();
  }

  // Assembles the payloads of one round's records on their writers. Their views must exist once
  // `before` has run, and `after` runs once they are filled.
  void assemble(const std::vector<int>& records, const std::function<void()>& before,
                const std::function<void()>& after) {
    std::optional<Exchange> exchange;
    collective_.agree(
        [&] {
          before();
          exchange.emplace(route(records));
        },
        ErrorKind::io);
    collective_.agree(
        [&] {
          exchange->run();
          after();
        },
        ErrorKind::io);
  }

  Exchange route(const std::vector<int>& records) const {
    ExchangeBuilder builder(collective_, shared_->own, own_,
                            ExchangeBuilder::preferring(shared_->rules.preferred));
    for (int number : records) {
      const Record& record = plan_.records[number];
      for (size_t i = 0; i < record.payloads.size(); ++i) {
        const Payload& payload = record.payloads[i];
        if (!payload.needs_assembly) continue;
        builder.add(payload.tensor, shared_->tilings.of(shared_->merged, payload.tensor),
                    payload.box, {&record.writer, 1},
                    record.writer == collective_.me() ? &tensors_[number][i] : nullptr);
      }
    }
    return builder.finish();
  }

  // Reports the records' locations to the leader, which then commits. `complete` must either make
  // this member's file durable and return those locations, or remove the file and throw.
  void finish_and_commit(Collective& collective,
                         const std::function<std::vector<Location>()>& complete) {
    std::vector<std::string> reports;  // This member's, on each window of the index.
    const auto report = [&] {
      const std::vector<Location> written = complete();
      std::vector<Location> locations(plan_.records.size());
      auto next = written.begin();
      for (int number : own_records(writing_order())) locations[number] = *next++;
      reports = index_.reports(collective.me(), locations);
      WireWriter out;
      out.number(written.empty() ? 0 : written.back().offset + written.back().length);
      return out.take();
    };
    std::vector<std::string> sizes;
    try {
      sizes = collective.gather_to(kLeader, report, ErrorKind::io);
    } catch (const Error& error) {
      // A rank that has lost its peers keeps its file, because the leader may have gone on to
      // commit.
      if (is_leader() || error.kind() < ErrorKind::peer_lost) {
        transaction_->folder().try_remove(transaction_->data_file(rank()));
      }
      throw;
    }
    // The leader fetches the windows in the midst of its work for the last round. If that work
    // fails, its last round meets the others' next one, and so ends the save on all of them.
    const IndexStream::Fetch fetch = [&](int window) {
      return collective.gather_to(kLeader, [&] { return reports[window]; }, ErrorKind::io);
    };
    if (is_leader()) return collective.agree([&] { commit(sizes, fetch); }, ErrorKind::io);
    for (const int window : index_.schedule()) fetch(window);
    collective.agree([] {});
  }

  void commit(const std::vector<std::string>& sizes, const IndexStream::Fetch& fetch) {
    std::vector<DataFile> data;
    std::vector<std::string> names;
    for (int member = 0; member < collective_.size(); ++member) {
      names.push_back(transaction_->data_file(collective_.ranks()[member]));
      data.push_back({names.back(), WireReader(sizes[member]).number()});
    }
    transaction_->commit(data, [&](const IndexSink& sink) { index_.write(names, fetch, sink); });
  }

  Collective collective_;
  const Views& own_;
  std::shared_ptr<ReusablePlan> shared_;
  const SavePlan& plan_;
  IndexStream index_;
  std::vector<TreeSpec> values_;  // What this member's records hold, by record.
  // The views of this member's records, by record and payload.
  std::vector<std::vector<View>> tensors_;
  std::shared_ptr<Transaction> transaction_;
  std::optional<BackgroundWrite> background_;
};

}  // namespace

std::unique_ptr<SaveJob> plan_save_job(Transport& transport, const std::string& call,
                                       const Folder& folder, const SaveRequest& request,
                                       const Views& own,
                                       const std::function<const Manifest&()>& describe,
                                       int64_t window_chunks) {
  Collective collective(transport, {call, call + request.to_text()});
  HostReader reader;
  const auto checksum = [&](const Region& region) { return reader.checksum(view_of(own, region)); };
  AgreedSave agreed = agree_on_save(collective, request, {describe, checksum}, new_save_name(),
                                    transport.last_save_plan);
  return std::make_unique<Save>(std::move(collective), std::move(agreed), folder, own,
                                window_chunks);
}

}  // namespace shardproof::detail

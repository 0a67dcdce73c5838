#include "ops/save_job.h"

#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "base/round_up.h"
#include "base/wire.h"
#include "checkpoint/commit.h"
#include "checkpoint/save_plan.h"
#include "ops/background_write.h"
#include "ops/exchange_builder.h"
#include "ops/record_writer.h"
#include "ops/replica_check.h"
#include "plan/per_rank.h"
#include "tensor/memory.h"

namespace shardproof::detail {
namespace {

constexpr int kLeader = 0;  // The member that names the save and commits it.

std::string signature_of(const SaveRequest& request) {
  std::string signature = request.call;
  if (request.replicas_from) {
    signature += ", replicas from " + std::to_string(*request.replicas_from);
  }
  if (request.old_key_rule) signature += ", keys as in PyTorch 2.3";
  for (const std::string& pattern : request.keep_per_rank) {
    signature += ", '" + pattern + "' per rank";
  }
  return signature;
}

class Save final : public SaveJob {
 public:
  Save(Transport& transport, const Folder& folder, const SaveRequest& request, const Views& own,
       const std::function<std::string()>& describe)
      : collective_(transport, {request.call, signature_of(request)}), own_(own) {
    const std::vector<std::string> manifests = collective_.all_gather(describe);
    ErrorCollector errors;
    merged_ =
        merge_and_compare_replicas(collective_, manifests, own_, request.replicas_from, errors);
    std::vector<std::string> names = collective_.all_gather([&] {
      plan_ = plan_save(merged_, request.old_key_rule, errors);
      errors.throw_if_any();
      return is_leader() ? new_save_name() : "";
    });
    transaction_ = std::make_shared<Transaction>(folder, std::move(names[kLeader]));
    tensors_.resize(plan_.records.size());
    if (!request.keep_per_rank.empty() &&
        std::ranges::any_of(merged_.tree.as<TreeSpec::Dict>(), is_per_rank_key,
                            &TreeSpec::Dict::value_type::first)) {
      plan_.index.exact.value().per_rank = collective_.size();
    }
  }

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
        locations.push_back(
            writer.write(plan_.records[number].value, std::exchange(tensors_[number], {})));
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
            snapshot.records.push_back(
                {std::move(plan_.records[number].value), std::move(tensors_[number])});
          }
          background_.emplace(transaction_, rank(), is_leader(), std::move(snapshot));
        },
        ErrorKind::io);
  }

  void finish() override {
    Collective collective(collective_.transport(),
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
          View source = view_of(
              own_, merged_.global_tensors[payload.tensor].region(*payload.local, payload.box));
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
    return merged_.global_tensors[payload.tensor].dtype();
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
    ExchangeBuilder builder(collective_, own_, merged_);
    for (int number : records) {
      const Record& record = plan_.records[number];
      for (size_t i = 0; i < record.payloads.size(); ++i) {
        const Payload& payload = record.payloads[i];
        if (!payload.needs_assembly()) continue;
        builder.add(merged_.global_tensors[payload.tensor], payload.box, {&record.writer, 1},
                    record.writer == collective_.me() ? &tensors_[number][i] : nullptr);
      }
    }
    return builder.finish();
  }

  // Reports the records' locations to the leader, which then commits. `complete` must either make
  // this member's file durable and return those locations, or remove the file and throw.
  void finish_and_commit(Collective& collective,
                         const std::function<std::vector<Location>()>& complete) {
    const auto report = [&] {
      WireWriter out;
      for (const Location& location : complete()) {
        out.number(location.offset);
        out.number(location.length);
      }
      return out.take();
    };
    std::vector<std::string> reports;
    try {
      reports = collective.gather_to(kLeader, report, ErrorKind::io);
    } catch (const Error& error) {
      // A rank that has lost its peers keeps its file, because the leader may have gone on to
      // commit.
      if (is_leader() || error.kind() < ErrorKind::peer_lost) {
        transaction_->folder().try_remove(transaction_->data_file(rank()));
      }
      throw;
    }
    collective.agree([&] { commit(reports); }, ErrorKind::io);
  }

  void commit(const std::vector<std::string>& reports) {
    if (!is_leader()) return;
    for (int rank : collective_.ranks()) plan_.index.files.push_back(transaction_->data_file(rank));
    std::vector<WireReader> readers(reports.begin(), reports.end());
    std::vector<Location> locations(plan_.records.size());
    for (int number : writing_order()) {
      const int writer = plan_.records[number].writer;
      locations[number] = {writer, readers[writer].number(), readers[writer].number()};
    }
    set_locations(plan_, locations);
    transaction_->commit(plan_.index);
  }

  Collective collective_;
  const Views& own_;
  MergedState merged_;
  SavePlan plan_;
  // The views of this member's records, by record and payload.
  std::vector<std::vector<View>> tensors_;
  std::shared_ptr<Transaction> transaction_;
  std::optional<BackgroundWrite> background_;
};

}  // namespace

std::unique_ptr<SaveJob> plan_save_job(Transport& transport, const Folder& folder,
                                       const SaveRequest& request, const Views& own,
                                       const std::function<std::string()>& describe) {
  return std::make_unique<Save>(transport, folder, request, own, describe);
}

}  // namespace shardproof::detail

#include <map>
#include <optional>
#include <utility>

#include "format/save_plan.h"
#include "ops/assembly.h"
#include "ops/census.h"
#include "ops/checkpoint.h"
#include "ops/record_writer.h"
#include "state/inventory.h"

namespace shardproof {
namespace detail {
namespace {

constexpr int kLeader = 0;  // The member that names the save and commits it.

std::string signature_of(const SaveOptions& options) {
  std::string signature = "save";
  if (options.replicas_from)
    signature += ", replicas from " + std::to_string(*options.replicas_from);
  if (options.key_rule == KeyRule::torch_2_3) signature += ", keys as in PyTorch 2.3";
  return signature;
}

class Save {
 public:
  Save(const Folder& folder, const Group& group, const SaveOptions& options)
      : party_(group.transport(), {"save", signature_of(options)}),
        folder_(folder),
        options_(options) {}

  void run(const State& state) {
    plan(state);
    name_ = party_.share([&] { return is_leader() ? folder_.begin_save() : ""; })[kLeader];
    RecordWriter writer(folder_, data_file_name(name_, party_.ranks()[party_.me()]));
    std::vector<std::string> written;
    try {
      for (const std::vector<int>& records : plan_.rounds) write_assembled(writer, records);
      written = party_.collect(kLeader, [&] { return write_direct(writer); }, ErrorKind::io);
    } catch (const Error& error) {
      // Without its peers, a rank cannot know that the leader has not gone on to commit.
      if (error.kind() < ErrorKind::peer_lost) writer.discard();
      throw;
    }
    party_.agree([&] { commit(written); }, ErrorKind::io);
  }

 private:
  // The assembled payloads of the records that this member writes, by record and position.
  using Assembled = std::map<std::pair<int, size_t>, Buffer>;

  bool is_leader() const { return party_.me() == kLeader; }

  void plan(const State& state) {
    const std::vector<std::string> manifests = party_.share([&] {
      own_ = Inventory(state);
      own_.prepare_all(party_.transport().timeout);
      return encode(own_.manifest());
    });
    Findings findings;
    merged_ = take_census(party_, manifests, own_.views(), options_.replicas_from, findings);
    party_.agree([&] {
      plan_ = plan_save(merged_, options_.key_rule == KeyRule::torch_2_3, findings);
      findings.raise();
    });
  }

  View view_in(const Buffer& buffer, const Payload& payload) const {
    return row_major_view(buffer.data, payload.box.size, merged_.spreads[payload.spread].dtype());
  }

  Exchange route(const std::vector<int>& records, Assembled& assembled) const {
    Assembly assembly(party_, own_.views(), merged_);
    for (int number : records) {
      const Record& record = plan_.records[number];
      for (size_t i = 0; i < record.payloads.size(); ++i) {
        const Payload& payload = record.payloads[i];
        if (!payload.needs_assembly()) continue;
        const Spread& spread = merged_.spreads[payload.spread];
        const bool mine = record.writer == party_.me();
        View target;
        if (mine) {
          Buffer& buffer = assembled[{number, i}];
          buffer = allocate_buffer(volume(payload.box.size) * spread.dtype()->size);
          target = view_in(buffer, payload);
        }
        assembly.add(spread, payload.box, {&record.writer, 1}, mine ? &target : nullptr);
      }
    }
    return assembly.finish();
  }

  void write_assembled(RecordWriter& writer, const std::vector<int>& records) {
    Assembled assembled;
    std::optional<Exchange> exchange;
    party_.agree([&] { exchange.emplace(route(records, assembled)); }, ErrorKind::io);
    party_.agree(
        [&] {
          exchange->run();
          write(writer, records, assembled);
        },
        ErrorKind::io);
  }

  // Returns where all of this member's records are.
  std::string write_direct(RecordWriter& writer) {
    write(writer, plan_.direct, {});
    writer.finish();
    return locations_.take();
  }

  void write(RecordWriter& writer, const std::vector<int>& records, const Assembled& assembled) {
    for (int number : records) {
      const Record& record = plan_.records[number];
      if (record.writer != party_.me()) continue;
      std::vector<View> views;
      for (const Payload& payload : record.payloads) {
        if (payload.local) {
          views.push_back(view_of(own_.views(), payload.local->region(payload.box)));
        } else if (payload.needs_assembly()) {
          views.push_back(view_in(assembled.at({number, views.size()}), payload));
        } else {
          views.push_back(view_in({}, payload));
        }
      }
      const Location location = writer.write(record.value, views);
      locations_.number(number);
      locations_.number(location.offset);
      locations_.number(location.length);
    }
  }

  void commit(const std::vector<std::string>& written) {
    if (!is_leader()) return;
    std::vector<Location> locations(plan_.records.size());
    for (int member = 0; member < party_.size(); ++member) {
      plan_.index.files.push_back(data_file_name(name_, party_.ranks()[member]));
      for (WireReader in(written[member]); !in.done();) {
        Location& location = locations.at(in.number());
        location = {member, in.number(), in.number()};
      }
    }
    set_locations(plan_, locations);
    folder_.commit(name_, encode(plan_.index));
  }

  Party party_;
  const Folder& folder_;
  const SaveOptions& options_;
  Inventory own_;
  Union merged_;
  SavePlan plan_;
  std::string name_;
  WireWriter locations_;
};

}  // namespace

void save_to(const State& state, const Folder& folder, const Group& group,
             const SaveOptions& options) {
  Save(folder, group, options).run(state);
}

}  // namespace detail

void save(const State& state, const std::filesystem::path& folder, const Group& group,
          const SaveOptions& options) {
  detail::save_to(state, {detail::native_file_system(), folder}, group, options);
}

}  // namespace shardproof

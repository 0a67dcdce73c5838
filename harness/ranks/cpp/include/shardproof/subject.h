// A C++ implementation under test. Derive from Subject, define make_subject, link shardproof::rank
// (which supplies main), and pass the program to `shardproof run --subject`.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>

#include "shardproof/checkpoint.h"
#include "shardproof/transfer.h"

namespace shardproof {

// Makes the case a skip, with this reason.
class NotImplemented : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Context {
  const Group& group;    // Of the case's members. Its backend is ready for use.
  const State& options;  // The step's `options.NAME`, NAME being the program's: a dict.
  std::chrono::milliseconds timeout;  // Give up on a peer after this long.
  at::Device device;  // The run's: the CPU, or the rank's GPU, which is the current one.
};

// Each function has the contract of its namesake in transfer.h or checkpoint.h. One that is not
// overridden throws NotImplemented. Any other exception is a refusal, except std::logic_error and
// its like (a programming error) and a lost or silent peer.
class Subject {
 public:
  using Path = std::filesystem::path;

  virtual ~Subject() = default;

  virtual State gather(const State& state, const GatherOptions& options, const Context& context);
  virtual State local(const State& state, const Context& context);
  virtual void send(const State& state, int dst, const Context& context);
  virtual State recv(int src, const RecvOptions& options, const Context& context);
  virtual void recv_into(State& destination, int src, const FillOptions& options,
                         const Context& context);
  virtual State broadcast(const State& state, int src, const MapLocation& map_location,
                          const Context& context);
  virtual void broadcast_into(const State& state, State& destination, int src,
                              const FillOptions& options, const Context& context);
  virtual State consolidate(const State& state, int to, const Context& context);
  virtual void save(const State& state, const Path& folder, const SaveOptions& options,
                    const Context& context);
  // The handle's `wait` is called at the scenario's wait step.
  virtual std::unique_ptr<AsyncSave> save_async(const State& state, const Path& folder,
                                                const SaveOptions& options, const Context& context);
  virtual State load(const Path& folder, const LoadOptions& options, const Context& context);
  virtual void load_into(State& destination, const Path& folder, const LoadOptions& options,
                         const Context& context);
};

// The reference library. Derive from this to replace only some operations.
class ReferenceSubject : public Subject {
 public:
  State gather(const State& state, const GatherOptions& options, const Context& context) override;
  State local(const State& state, const Context& context) override;
  void send(const State& state, int dst, const Context& context) override;
  State recv(int src, const RecvOptions& options, const Context& context) override;
  void recv_into(State& destination, int src, const FillOptions& options,
                 const Context& context) override;
  State broadcast(const State& state, int src, const MapLocation& map_location,
                  const Context& context) override;
  void broadcast_into(const State& state, State& destination, int src, const FillOptions& options,
                      const Context& context) override;
  State consolidate(const State& state, int to, const Context& context) override;
  void save(const State& state, const Path& folder, const SaveOptions& options,
            const Context& context) override;
  std::unique_ptr<AsyncSave> save_async(const State& state, const Path& folder,
                                        const SaveOptions& options,
                                        const Context& context) override;
  State load(const Path& folder, const LoadOptions& options, const Context& context) override;
  void load_into(State& destination, const Path& folder, const LoadOptions& options,
                 const Context& context) override;
};

// Defined by the program. Called once in each rank.
std::unique_ptr<Subject> make_subject();

}  // namespace shardproof

// The interface for testing a C++ implementation, which is called a subject. Derive from Subject,
// define make_subject, link shardproof::rank (which supplies main), and pass the program to
// `shardproof run --subject`.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>

#include "shardproof/checkpoint.h"
#include "shardproof/transfer.h"

namespace shardproof {

// Throw this for something that the subject does not support. The case is then skipped, with the
// exception's message as the reason.
class NotImplemented : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The settings of one call. `group` and `options` are valid only during the call, so copy anything
// that must outlast it.
struct Context {
  // The ranks that take part in the case. The group's backend is ready for use.
  const Group& group;

  // A dict with the step's `options.NAME` from the scenario, where NAME is the program's name.
  const State& options;

  // How long to wait for a peer before giving up.
  std::chrono::milliseconds timeout;

  // The run's device: the CPU, or the rank's GPU, which is then the current one.
  at::Device device;
};

// The operations under test. Each function has the contract of the function with the same name in
// transfer.h or checkpoint.h. One that is not overridden throws NotImplemented.
//
// Any other exception counts as a refusal, which is how a subject rejects a call, unless it shows
// a lost or silent peer or a programming error. Programming errors include a lack of memory and
// std::logic_error, but not std::invalid_argument.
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
  virtual void reshard(const State& state, State& destination, const ReshardOptions& options,
                       const Context& context);
  virtual void save(const State& state, const Path& folder, const SaveOptions& options,
                    const Context& context);
  // Must return a handle, whose `wait` is called at the scenario's wait step.
  virtual std::unique_ptr<AsyncSave> save_async(const State& state, const Path& folder,
                                                const SaveOptions& options, const Context& context);
  virtual State load(const Path& folder, const LoadOptions& options, const Context& context);
  virtual void load_into(State& destination, const Path& folder, const LoadOptions& options,
                         const Context& context);
};

// A subject that calls the reference library. Derive from it to replace only some operations.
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
  void reshard(const State& state, State& destination, const ReshardOptions& options,
               const Context& context) override;
  void save(const State& state, const Path& folder, const SaveOptions& options,
            const Context& context) override;
  std::unique_ptr<AsyncSave> save_async(const State& state, const Path& folder,
                                        const SaveOptions& options,
                                        const Context& context) override;
  State load(const Path& folder, const LoadOptions& options, const Context& context) override;
  void load_into(State& destination, const Path& folder, const LoadOptions& options,
                 const Context& context) override;
};

// Your program defines this function. It is called once in each rank's process.
std::unique_ptr<Subject> make_subject();

}  // namespace shardproof

// The programs of one trace. Each serves a class of sizes and numbers, and is compiled when a call first falls in it.
#pragma once

#include <fusee/options.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "api/function.h"
#include "api/recent_list.h"
#include "driver/freeze.h"
#include "graph/graph.h"
#include "runtime/program.h"

namespace fusee::api {

/// How often one trace is compiled, failures included.
inline constexpr int kMaxPrograms = 32;

/// Those that `stats` does not name yet.
void add_operators(std::vector<std::string> names, Stats& stats);

/// Safe for many threads at once.
class Programs {
 public:
  /// As `Program::run` takes them.
  struct Operands {
    std::span<const at::Tensor> inputs;
    std::span<int64_t> free;
    runtime::Tensors& outputs;
    runtime::Arena& arena;
    std::span<at::Tensor> expendable;
  };

  /// A program, with all that it takes to schedule it again.
  struct Entry {
    std::unique_ptr<runtime::Program> program;
    std::vector<driver::FrozenInput> frozen;
    bool is_long = false;
    std::atomic<bool> awaits_verification = false;

    /// From one.
    int number = 0;
    /// Those of the call that it was compiled for.
    std::vector<int64_t> free;
    int threads = 0;
    /// Under `freeze`: the positions of the inputs that were taken for constants.
    std::optional<std::vector<int>> constants;
    /// The one that had answered last until then, and whether a tensor that it had folded had changed.
    const Entry* predecessor = nullptr;
    bool follows_thaw = false;

    /// Why its predecessor would not do. Empty if it has none. `names` are those of the free parameters.
    std::string reason(std::vector<std::string> names) const;
  };

  /// Compiles the first, for the traced call, or throws. `name` is the function's.
  Programs(std::string name, graph::Graph graph, std::span<const int64_t> free, bool verify);
  /// Compiles nothing yet: the first call does, and brings the tensors to freeze.
  Programs(std::string name, graph::Graph graph, std::optional<driver::Freezer> freezer, bool verify);

  /// For a call that has passed the trace's boundary. Unfit only if no program can be had for it.
  runtime::Outcome run(Host& host, const Operands& operands);
  /// Why a run was unfit, to complete "step() runs eagerly: ".
  std::string refusal() const;

  /// The functional graph that they are compiled from.
  const graph::Graph& graph() const { return graph_; }
  const RecentList<Entry, kMaxPrograms>& entries() const { return entries_; }
  void add_to(Stats& stats) const;

 private:
  runtime::Outcome run_fitting(Host& host, const Operands& operands);
  runtime::Outcome run_entry(Entry& entry, Host& host, const Operands& operands) const;
  runtime::Outcome find_data(const Operands& operands) const;
  /// Does nothing, and gives false, if another thread has compiled since `attempts_` was `seen`.
  bool attempt(const Operands& operands, int seen);
  void compile(std::span<const at::Tensor> inputs, std::span<const int64_t> free);

  std::string name_;
  graph::Graph graph_;
  bool verify_;
  RecentList<Entry, kMaxPrograms> entries_;
  /// Counts an attempt to compile once it is over.
  std::atomic<int> attempts_ = 1;

  /// Held while compiling, so that threads do not spend the attempts on one class. Guards what follows.
  std::mutex mutex_;
  std::optional<driver::Freezer> freezer_;

  /// Apart from the other, as its reader may hold a lock of the entrance's that compiling needs.
  mutable std::mutex failure_mutex_;
  std::string failure_;
};

}  // namespace fusee::api

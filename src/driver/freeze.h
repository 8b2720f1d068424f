// Compiling with `freeze`: which inputs of a trace are taken for constants, and what a program then relies on.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "driver/compile.h"
#include "driver/freeze_promises.h"
#include "driver/freeze_store.h"
#include "graph/graph.h"
#include "passes/fold_constants.h"
#include "runtime/program.h"

namespace fusee::driver {

/// What all the traces of a function share.
struct Frozen {
  Promises promises;
  FoldedStore folded;
};

/// Compiles the programs of one trace. Not for two threads at once.
class Freezer {
 public:
  /// `state` are the positions of the closed-over inputs, rising. `frozen` must outlive this and its programs.
  Freezer(Frozen& frozen, std::span<const int> state);

  /// The positions of the inputs that the next program may take for constants.
  std::vector<int> choose(const graph::Graph& graph, std::span<const at::Tensor> inputs);
  /// As `driver::compile`, for the call with these inputs. `folded` gets the chosen ones whose values went into the
  /// program, which reads the others on each call.
  std::unique_ptr<runtime::Program> compile(const graph::Graph& graph, std::span<const at::Tensor> inputs,
                                            std::span<const int64_t> free, std::span<const int> chosen,
                                            std::vector<FrozenInput>& folded);

 private:
  struct Candidate {
    int position = 0;
    /// Those that programs have relied on.
    std::vector<const Promise*> promises;
  };

  Frozen* frozen_;
  std::vector<Candidate> candidates_;
  /// How many programs were compiled after a tensor that was folded had changed or been replaced.
  int changes_ = 0;
};

/// Packs and folds the inputs at these positions, which must outlive the pass.
LastPass freezing_pass(std::span<const int> chosen, passes::Evaluator evaluate);

/// The positions of the inputs that the graph writes.
std::vector<int> written_inputs(const graph::Graph& graph);

}  // namespace fusee::driver

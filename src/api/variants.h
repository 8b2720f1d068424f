// The variants of one function: what it keeps of each trace.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "api/capture.h"
#include "api/function.h"
#include "api/programs.h"
#include "api/recent_list.h"
#include "autograd/derivative.h"
#include "runtime/boundary.h"

namespace fusee::api {

/// A trace that answers calls in the function's place. Safe for many threads at once.
class CompiledVariant {
 public:
  /// What the variants of one function have in common.
  struct Context {
    const std::string& name;
    const Options& options;
    driver::Frozen& frozen;
    /// A backward pass may outlive the function.
    std::shared_ptr<runtime::Arena> arena;
  };

  /// Takes the signature from `captured` only once nothing can throw.
  CompiledVariant(Host& host, Capture& captured, Context context);

  /// For a call that has been admitted. If it is done, `outputs` and `words` are the results.
  runtime::Outcome run(Host& host, const runtime::Tensors& inputs, runtime::Words& words, runtime::Tensors& outputs);

  /// Why it no longer answers the calls that fit it. Empty while it does.
  std::string_view retirement() const;
  /// Calls that fit it take too many paths through the data.
  void retire() { is_retired_ = true; }

  /// Why a run was unfit.
  std::string refusal() const { return programs_->refusal(); }
  /// Those of the call itself, then those of each request that has been made of its backward pass.
  std::vector<const Programs*> all_programs() const;
  /// The operators that have run again on ATen, for a backward pass with `create_graph`.
  std::vector<std::string> replayed_operators() const;
  void add_to(Stats& stats) const;
  /// What a call computes, without what it would save for a backward pass.
  graph::Graph forward_graph() const;
  /// Whether its results need gradients.
  bool is_differentiable() const { return derivative_ != nullptr; }

  std::unique_ptr<Signature> signature;
  runtime::Boundary boundary;

 private:
  struct BackwardPrograms;

  graph::Graph split_off_backward(Capture& captured);

  Context context_;
  std::unique_ptr<Programs> programs_;
  size_t output_count_ = 0;
  /// Under `freeze`: the positions of the inputs that it writes.
  std::vector<int> written_;
  /// Null unless results need gradients.
  std::shared_ptr<const autograd::Derivative> derivative_;
  std::shared_ptr<BackwardPrograms> backward_programs_;
  std::atomic<bool> is_retired_ = false;
};

inline constexpr std::string_view kTooManyPaths =
    "its path depends on a value that it reads from a tensor, by a branch, int() or range(), and that path keeps "
    "changing. Keep the value in a tensor, and select with torch.where().";

/// Calls like one whose trace was refused.
struct EagerVariant {
  std::unique_ptr<Signature> signature;
  runtime::Guards likeness;
  std::string reason;
};

/// Of each kind, so that refused calls leave room for those that can be compiled.
inline constexpr int kMaxVariants = 32;

template <typename Variant>
using VariantList = RecentList<Variant, kMaxVariants>;

/// Other threads' calls own a closed-over tensor while they run, and their end must not look like its replacement. So a
/// new trace asks for no more owners than the `earlier` ones do.
void discount_passing_owners(runtime::Boundary& boundary, const VariantList<CompiledVariant>& earlier);

}  // namespace fusee::api

// What a trace relied on, checked before each run. The checks take no lock and, for calls of up to a few dozen
// tensors, allocate nothing.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/geometry.h"
#include "runtime/modes.h"

namespace fusee::runtime {

/// Why a call does not fit a trace. Converts to false if it does fit.
struct Mismatch {
  enum class Cause : uint8_t {
    None,
    Signature,
    Modes,
    Kind,
    Form,
    Layout,
    Storage,
    Identity,
    Overlap,
    Dropped,
    Condition
  };

  Cause cause = Cause::None;
  /// The input at fault, where there is one.
  int input = -1;

  explicit operator bool() const { return cause != Cause::None; }
};

/// Whether the tensor carries a forward-mode gradient.
bool has_tangent(const at::Tensor& tensor);

/// Whether it has a `grad_fn`. Asking a view for that can throw.
bool has_history(const at::Tensor& tensor);

/// Zero for an inference tensor, which has none.
inline uint32_t version_of(const c10::VariableVersion& counter) {
  return counter.enabled() ? counter.current_version() : 0;
}

/// The node of some graph that accumulates its gradient, and so holds a reference to it, or null.
c10::intrusive_ptr<torch::autograd::Node> accumulator_of(const at::Tensor& tensor);
bool has_accumulator(const at::Tensor& tensor);

/// Those that run when its gradient is computed. All that Python puts on one tensor count as one.
size_t count_hooks(const at::Tensor& tensor);
size_t count_hooks(torch::autograd::Node& node);

struct TensorGuard {
  c10::DispatchKeySet keys;
  bool requires_grad = false;
  bool has_history = false;
  bool has_tangent = false;
  /// Whether `.grad` is set. The dispatcher does not see a function ask.
  std::optional<bool> has_grad;
  /// How many hooks it has, where the function runs them.
  std::optional<size_t> hooks;
  /// The function gives it a history, which would be its base's if it were a view.
  bool refuses_view = false;
  /// Whether `layout` gives the sizes and strides too, and not only the dtype and the device.
  bool has_shape = false;
  Layout layout;
  /// How much storage it needs from its first element on.
  int64_t bytes = 0;
  /// The storage offset, where the function depends on it.
  std::optional<int64_t> offset;

  /// `with_shape` needs a dense tensor.
  static TensorGuard of(const at::Tensor& tensor, bool with_shape);
};

/// Numbers are positions among the inputs.
struct Guards {
  struct Pair {
    int first = 0;
    int second = 0;
  };
  /// Two inputs in one storage, the second's offset `distance` elements past the first's.
  struct Neighbours : Pair {
    int64_t distance = 0;
  };
  struct Region {
    int input = 0;
    /// Absent if its sizes vary.
    std::optional<int64_t> bytes;
    bool written = false;
  };

  Modes modes;
  std::vector<TensorGuard> tensors;
  /// Pairs that are one tensor.
  std::vector<Pair> same;
  /// No two of these are one tensor.
  std::vector<int> distinct;
  std::vector<Neighbours> neighbours;
  /// None of these that is written overlaps another. Empty if nothing is written.
  std::vector<Region> regions;

  /// Checks all but the regions. There is one input for each of `tensors`.
  Mismatch check(std::span<const at::Tensor> inputs) const;
  /// The part of `check` that is about `same`, `distinct` and `neighbours`.
  Mismatch check_sharing(std::span<const at::Tensor> inputs) const;
  /// Apart from `check`, as regions may be inputs that are made from the checked ones.
  Mismatch check_regions(std::span<const at::Tensor> inputs) const;
};

}  // namespace fusee::runtime

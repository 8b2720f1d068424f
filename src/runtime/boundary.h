// What stands between a call's tensors and a functional graph. The graph knows no aliases, so all that eager shows of
// them is done here: inputs that overlap become one, and results are rebuilt as the views and duplicates that they
// were.
//
// The graph's inputs are the tensors that the entrance declared, then the held ones, the gradients, the parts of
// wrappers and the windows.
#pragma once

#include <optional>
#include <vector>

#include "runtime/guards.h"
#include "runtime/parameters.h"
#include "wrappers/form.h"

namespace fusee::runtime {

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

/// Has no elements.
at::Tensor blank_tensor();

struct Boundary {
  /// A closed-over tensor that no entrance passes. Once it is gone or has lost an owner, the function may well be
  /// using another in its place.
  struct Held {
    WeakTensor tensor;
    size_t owners = 0;

    /// Undefined then.
    at::Tensor lock() const;
  };
  /// An argument that the function may also close over: no other may stand in its place while it lives.
  struct Pinned {
    int input = 0;
    WeakTensor tensor;
  };
  /// Memory in the storage of an input. The offset counts from that input's own.
  struct Window {
    int input = 0;
    Geometry geometry;
    /// Whether the function enlarges the storage to hold it.
    bool grows = false;
  };
  /// An input that is taken apart. The graph has a blank in its place.
  struct Wrapper {
    int input = 0;
    std::shared_ptr<const wrappers::Form> form;
    int first_part = 0;
    int part_count = 0;
  };

  /// A wrapper around other results.
  struct Assembly {
    std::shared_ptr<const wrappers::Form> form;
    std::vector<int> parts;
  };

  struct VersionBump {
    int input = 0;
    uint32_t count = 0;
  };

  struct Flag {
    int input = 0;
    bool requires_grad = false;
  };

  /// An input's `.grad` becomes a result, or with -1 none.
  struct GradientWrite {
    int input = 0;
    int result = -1;
    /// Whether the function drops the old one before anything can miss or fail.
    bool discards_old = false;
  };

  struct Result {
    enum class From : uint8_t { Input, Output, Result, Parts };
    enum class As : uint8_t {
      Itself,
      Restrided,  ///< Itself, given `geometry`: for an output alone, which nobody else has seen.
      View,       ///< A view that autograd knows of.
      Detached,   ///< Shares the memory and the version counter.
      Data,       ///< Shares only the memory.
    };

    struct Varying {
      Shape shape;
      Amount offset;
    };

    From from = From::Output;
    As as = As::Itself;
    int index = 0;
    /// Its offset is in the storage of an output, and counts from the first element of an input.
    Geometry geometry;
    /// Stands for `geometry` if that is not the same in every call.
    std::optional<Varying> varying;
    /// Those of its source, if empty.
    c10::DispatchKeySet keys;
    bool requires_grad = false;
    /// The caller gives it that. Until then it is a leaf, or a view of one.
    bool has_history = false;
  };

  /// The geometry of a result that is not the same in every call.
  struct Placement {
    int result = 0;
    sym::Exprs sizes;
    sym::Exprs strides;
    sym::Expr offset;
  };

  Guards guards;
  Parameters parameters;
  std::vector<Held> held;
  /// The inputs whose `.grad` is an input too.
  std::vector<int> gradients;
  std::vector<Pinned> pinned;
  std::vector<Wrapper> wrappers;
  std::vector<Window> windows;

  /// Those that the entrance declared, then the tracer's own.
  std::vector<Result> results;
  /// What the index of a result from parts refers to.
  std::vector<Assembly> assemblies;
  std::vector<Placement> placements;
  /// The words of the numbers among the results, and where `exit` puts them.
  sym::Exprs number_words;
  std::vector<Amount> numbers;
  /// Fills the registers that the results and the numbers refer to.
  sym::Calculator exit;
  /// Whether the results are the outputs, in order, each at most restrided.
  bool results_are_outputs = false;
  /// The inputs whose sizes, strides or offset the function changed, as they end up.
  std::vector<Window> reshapes;
  std::vector<VersionBump> bumps;
  std::vector<Flag> flags;
  std::vector<GradientWrite> gradient_writes;
  /// The grad mode that the function leaves behind, if it is another.
  std::optional<bool> grad_mode;

  /// Works out `exit`, `numbers` and each result's `varying`, from `placements` and `number_words`.
  void prepare_exit(const sym::Scope* scope);

  /// Checks the declared tensors, and appends the graph's other inputs to them.
  /// Turns `words` from the declared numbers into the free parameters of the graph's scope, and checks their guards.
  Mismatch enter(Tensors& inputs, Words& words) const;
  /// The last step of that: appends the windows, and checks that what is written overlaps nothing.
  Mismatch open_windows(Tensors& inputs) const;
  /// What the graph takes for the `inputs` that `enter` left. `scratch` is used only if there are wrappers.
  std::span<const at::Tensor> operands(const Tensors& inputs, Tensors& scratch) const;

  /// Its position among the inputs. The held tensors come just before.
  int first_gradient() const;
  /// The input whose version counts the writes to this one: itself, or the one that it is a part of or a window on.
  int owner_of(int input) const;

  /// Offers the old gradients that nobody else has as spares for the new: see `Program::run`.
  void lend_gradients(const Tensors& inputs, size_t output_count, Tensors& outputs) const;

  /// After the graph has run: finishes what the function did to its inputs, and turns `outputs` into its results.
  /// Turns `words` from the free parameters into the numbers among the results.
  void leave(const Tensors& inputs, Tensors& outputs, Words& words) const;
};

}  // namespace fusee::runtime

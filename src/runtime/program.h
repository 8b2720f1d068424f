// Kernels and ATen calls over one arena.
#pragma once

#include <string>

#include "runtime/tensors.h"

namespace fusee::sym {
class Scope;
}

namespace fusee::runtime {

class Arena;

/// Immutable once built: any number of threads may run it at once.
class Program {
 public:
  struct Plan;

  explicit Program(Plan plan);
  ~Program();

  /// `inputs` have the types of the graph's inputs. Makes the graph's writes, though it bumps no version counter, and
  /// leaves the graph's outputs in `outputs`.
  /// `outputs` arrives empty, or with an entry for each output. A defined entry is a *spare*: a tensor whose storage
  /// nobody else reads, and which is no input. If that storage has the size that the output needs, the output is a new
  /// tensor in it. A run that is not Done leaves `outputs` as it came, but may have overwritten the spares' elements.
  /// `free` has a word for each free parameter of the graph's scope: the inputs' are read, and the data's written.
  /// `expendable` is empty, or the very memory of `inputs`. Then the run resets each large input once it has no more
  /// use for it and can no longer be Unfit.
  Outcome run(std::span<const at::Tensor> inputs, std::span<int64_t> free, Tensors& outputs, Arena& arena,
              std::span<at::Tensor> expendable = {}) const;
  /// Likewise, with scratch memory for this run alone.
  Outcome run(std::span<const at::Tensor> inputs, std::span<int64_t> free, Tensors& outputs) const;

  /// It has the assumptions that make the program unfit for some calls. Null if there are no parameters.
  const sym::Scope* scope() const;
  /// How many generated kernels a run launches.
  int kernel_count() const;
  /// The operators left to ATen, as "aten::sort.stable", in order.
  std::vector<std::string> operator_names() const;
  /// Whether a run is long enough, or calls enough unknown code, that a caller should let go of its locks.
  bool is_long() const;

 private:
  std::unique_ptr<const Plan> plan_;
};

}  // namespace fusee::runtime

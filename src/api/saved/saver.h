// Turns the variants of a compiled function, and the state that they use, into what a file holds.
#pragma once

#include <filesystem>
#include <string>
#include <unordered_map>

#include "api/variants.h"
#include "store/saved.h"

namespace fusee::api {

/// A variant's signature, in words that need no entrance.
struct Interface {
  /// A closed-over tensor that no variant replaces.
  struct Weight {
    int input = 0;
    at::Tensor tensor;
  };

  /// Each declared input is in `arguments`, `reads` or `weights`.
  store::Outline arguments;
  std::vector<store::Access> reads;
  std::vector<Weight> weights;
  int number_count = 0;
  store::Outline returns;
  std::vector<store::Access> writes;
};

/// All its functions throw fusee::Error with the bare cause.
class Saver {
 public:
  Saver(const Function& function, store::ParameterNames parameters);

  /// Gives the new cell's position. A name that is taken gets a number.
  int add_cell(const std::string& name, Value value);
  /// What its cell will be called, if it gets one. The first name holds.
  void name_weight(const at::Tensor& weight, std::string name);

  /// The entrance has found that its own state fits the variant. One that the tensors no longer fit is left out.
  void add(const CompiledVariant& variant, Interface interface);
  store::Saved finish() &&;

 private:
  bool gather(const runtime::Boundary& boundary, Interface& interface, runtime::Tensors& inputs) const;
  void add_weights(const runtime::Boundary& boundary, std::span<const Interface::Weight> weights,
                   store::Variant& variant);
  int cell_of(const at::Tensor& weight);
  at::Tensor stand_in_for(const at::Tensor& tensor);

  const Function* function_;
  store::Saved saved_;
  std::unordered_map<std::string, int> uses_of_name_;

  struct Known {
    /// Keeps the address from being used again.
    at::Tensor tensor;
    std::string name;
    int cell = -1;
    /// Whether a variant asks if it has a `.grad`, and whether one reads that.
    bool shows_grad = false;
    bool needs_grad = false;
    at::Tensor stand_in;
  };
  Known& known(const at::Tensor& tensor);
  std::unordered_map<const c10::TensorImpl*, Known> tensors_;
  /// Whether a variant's first call would find the `.grad`s as it needs them.
  bool can_start_ = false;
};

/// Writes what `describe` gives. An error says that `name` cannot be saved to `path`, and why.
void save(const std::string& name, const std::filesystem::path& path, c10::function_ref<store::Saved()> describe);

}  // namespace fusee::api

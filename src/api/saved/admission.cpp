#include "api/saved/admission.h"

#include <algorithm>

#include "api/capture.h"
#include "api/mismatch.h"
#include "driver/freeze.h"
#include "runtime/gradient.h"
#include "store/tensors.h"
#include "store/words.h"
#include "sym/diagnosis.h"

namespace fusee::api {

/// One call's way through the conditions. Words cost more than checks, so they are made only if somebody listens.
class Admission::Check {
 public:
  Check(const Admission& admission, const Call& call, store::Filling& filling, std::string* complaint)
      : admission_(admission),
        variant_(*admission.variant_),
        boundary_(*admission.boundary_),
        call_(call),
        filling_(filling),
        inputs_(filling.inputs),
        complaint_(complaint) {}

  bool passes() {
    if (!check_modes() || !gather()) return false;
    for (int input = 0; input < std::ssize(inputs_); ++input) {
      if (!check_tensor(input)) return false;
    }
    if (!check_memory(boundary_.guards.check_sharing(span_of(inputs_)))) return false;
    // A copy would hide an overlap.
    const bool may_copy = call_.may_copy && boundary_.windows.empty();
    if (may_copy && !check_memory(boundary_.guards.check_regions(span_of(inputs_)))) return false;
    return check_sizes(may_copy) && check_memory(boundary_.open_windows(inputs_));
  }

 private:
  using Cause = runtime::Mismatch::Cause;
  using Form = store::Outline::Form;

  template <typename... Words>
  bool fail(const Words&... words) const {
    if (complaint_ != nullptr) *complaint_ = c10::str(words...);
    return false;
  }

  /// What the user calls each tensor or each number.
  std::vector<std::string> names_of(Form form) const {
    std::vector<std::string> names(form == Form::Input ? variant_.inputs.size() : variant_.number_count);
    const auto note = [&](const store::Outline& hole, const std::string& path) {
      if (hole.form == form && names[hole.index].empty()) names[hole.index] = path;
    };
    store::for_each_hole(variant_.arguments, "", note);
    for (const auto& [cell, outline] : variant_.reads) store::for_each_hole(outline, call_.state[cell].name, note);
    for (size_t i = 0; form == Form::Input && i < names.size(); ++i) {
      const store::Input& input = variant_.inputs[i];
      if (input.gradient_of) names[i] = names[*input.gradient_of] + ".grad";
      if (input.window_on) names[i] = names[input.window_on->input];
    }
    return names;
  }

  std::string name_of(int input) const { return complaint_ != nullptr ? names_of(Form::Input)[input] : ""; }
  const graph::Type& type_of(int input) const { return variant_.graph.type(variant_.graph.inputs()[input]); }

  bool check_modes() const {
    const runtime::Modes& modes = call_.modes;
    if (modes.default_dtype != variant_.default_dtype) {
      return fail("the default dtype is ", store::spell_dtype(modes.default_dtype), ", and must be ",
                  store::spell_dtype(variant_.default_dtype));
    }
    if (modes.cpu_autocast == c10::ScalarType::Undefined || modes.cpu_autocast == variant_.autocast) return true;
    return fail("it was not traced under autocast to ", store::spell_dtype(modes.cpu_autocast));
  }

  bool match(const store::Outline& outline, const Value& value, const std::string& name) {
    if (store::match(outline, value, filling_)) return true;
    return complaint_ != nullptr && fail(store::explain_mismatch(outline, value, filling_, name));
  }

  bool gather() {
    inputs_.assign(variant_.inputs.size() - boundary_.windows.size(), at::Tensor());
    filling_.numbers.assign(variant_.number_count, 0);
    return match(variant_.arguments, call_.arguments, "") && std::ranges::all_of(variant_.reads, [&](const auto& read) {
             return match(read.outline, call_.state[read.cell].value, call_.state[read.cell].name);
           });
  }

  bool check_tensor(int index) {
    const store::Input& input = variant_.inputs[index];
    at::Tensor& tensor = inputs_[index];
    if (input.is_absent) return (tensor = admission_.blank_).defined();
    if (input.gradient_of) tensor = runtime::gradient_of(inputs_[*input.gradient_of]);
    if (!tensor.defined()) return fail(name_of(index), " is None, and must be a tensor");
    if (!store::is_plain(tensor)) return fail(name_of(index), " must be a plain, dense tensor on the CPU");
    const graph::Type& type = type_of(index);
    if (tensor.scalar_type() != type.dtype) {
      return fail(name_of(index), " has the dtype ", store::spell_dtype(tensor.scalar_type()), ", and must have ",
                  store::spell_dtype(type.dtype));
    }
    if (tensor.dim() != type.rank())
      return fail(name_of(index), ".dim() is ", tensor.dim(), ", and must be ", type.rank());
    if (input.storage_offset && tensor.storage_offset() != *input.storage_offset) {
      return fail(name_of(index), ".storage_offset() is ", tensor.storage_offset(), ", and must be ",
                  *input.storage_offset);
    }
    return check_gradient(index, input, tensor);
  }

  bool check_gradient(int index, const store::Input& input, const at::Tensor& tensor) const {
    if (input.has_grad && runtime::gradient_of(tensor).defined() != *input.has_grad) {
      return fail(name_of(index), ".grad must be ", *input.has_grad ? "a tensor" : "None");
    }
    const bool is_argument = admission_.is_argument_[index];
    const bool needs_gradient = tensor.requires_grad() && (!is_argument || call_.modes.grad);
    if (!input.requires_grad || needs_gradient == *input.requires_grad) return true;
    if (!is_argument || !needs_gradient) {
      return fail(name_of(index), ".requires_grad must be ", needs_gradient ? "False" : "True, with the grad mode on");
    }
    return fail(name_of(index), " requires a gradient, and none flows through a loaded function. Detach it, or call ",
                "under no_grad");
  }

  bool check_memory(runtime::Mismatch mismatch) const {
    if (!mismatch) return true;
    const std::string name = name_of(mismatch.input);
    if (mismatch.cause == Cause::Storage) return fail("the storage of ", name, " is too small");
    const store::Input& input = variant_.inputs[mismatch.input];
    if (mismatch.cause == Cause::Identity) {
      return input.same_as ? fail(name, " must be the very tensor ", name_of(*input.same_as), ", as in the traced call")
                           : fail(name, " must not be the very tensor that another argument is. Pass a clone");
    }
    return fail(name, " must share memory with the other tensors as it did in the traced call, and not otherwise");
  }

  bool check_sizes(bool may_copy) {
    const runtime::Words numbers = filling_.numbers;
    for (size_t copies = 0;; ++copies) {
      const runtime::Mismatch mismatch = boundary_.parameters.bind(span_of(inputs_), filling_.numbers);
      if (mismatch.cause == Cause::Condition) return complaint_ != nullptr && fail(broken_condition());
      if (mismatch.cause != Cause::Layout) return check_memory(mismatch);
      if (!may_copy && complaint_ == nullptr) return false;

      at::Tensor& tensor = inputs_[mismatch.input];
      const runtime::Geometry wanted = wanted_of(mismatch.input);
      if (tensor.sizes() != c10::IntArrayRef(wanted.sizes)) return fail_for_size(mismatch.input, wanted);
      if (!may_copy || !admission_.can_be_copied_[mismatch.input] || wanted.may_repeat() || copies == inputs_.size()) {
        return fail(name_of(mismatch.input), " has the strides ", tensor.strides(), ", and must have ",
                    c10::IntArrayRef(wanted.strides));
      }
      tensor = runtime::copy_as(tensor, wanted);
      filling_.numbers = numbers;
    }
  }

  /// Once the free parameters are known.
  runtime::Geometry wanted_of(int index) const {
    const runtime::Parameters& parameters = boundary_.parameters;
    const runtime::RegisterFile registers = runtime::calculate(parameters.entry, filling_.numbers);
    const auto& input = *std::ranges::find(parameters.inputs, index, &runtime::Parameters::Input::index);
    runtime::Geometry wanted{{.dtype = type_of(index).dtype}};
    for (const runtime::Amount& size : input.sizes) wanted.sizes.push_back(size.at(registers));
    for (const runtime::Amount& stride : input.strides) wanted.strides.push_back(stride.at(registers));
    return wanted;
  }

  bool fail_for_size(int input, const runtime::Geometry& wanted) const {
    const c10::IntArrayRef sizes = inputs_[input].sizes();
    const auto dim = std::ranges::mismatch(sizes, wanted.sizes).in1 - sizes.begin();
    return fail(name_of(input), ".size(", dim, ") is ", sizes[dim], ", and must be ", wanted.sizes[dim],
                type_of(input).sizes[dim].is_constant() ? "" : " to go with the other sizes");
  }

  std::string broken_condition() const {
    const std::vector<std::string> names =
        name_parameters(boundary_.parameters, names_of(Form::Input), names_of(Form::Number));
    const auto broken = sym::Diagnosis(*variant_.graph.scope, names).broken_guard(filling_.numbers);
    if (!broken) return "a size or a number is too large";
    return c10::str("it needs ", broken->condition, ", but ", broken->values);
  }

  const Admission& admission_;
  const store::Variant& variant_;
  const runtime::Boundary& boundary_;
  const Call& call_;
  store::Filling& filling_;
  runtime::Tensors& inputs_;
  std::string* complaint_;
};

Admission::Admission(const store::Variant& variant, const runtime::Boundary& boundary)
    : variant_(&variant), boundary_(&boundary), is_argument_(variant.inputs.size()) {
  store::mark_inputs(variant.arguments, is_argument_);
  for (const store::Input& input : variant.inputs) {
    can_be_copied_.push_back(!input.storage_offset && !input.sets_grad && !input.sets_requires_grad &&
                             input.bumps == 0);
  }
  for (const int input : driver::written_inputs(variant.graph)) can_be_copied_[input] = false;
}

bool Admission::admits(const Call& call, store::Filling& filling) const {
  return Check(*this, call, filling, nullptr).passes();
}

std::string Admission::explain(const Call& call) const {
  store::Filling filling;
  std::string complaint;
  Check(*this, call, filling, &complaint).passes();
  return complaint;
}

}  // namespace fusee::api

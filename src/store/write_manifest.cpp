#include <c10/core/CPUAllocator.h>
#include <fusee/error.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "runtime/gradient.h"
#include "store/graph_text.h"
#include "store/manifest.h"
#include "store/manifest_words.h"
#include "store/tensors.h"
#include "store/words.h"

namespace fusee::store {
namespace {

using nlohmann::json;

template <typename Items, typename Convert>
json array_of(const Items& items, Convert convert) {
  json array = json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

json constant_to_json(const Value& constant) {
  switch (constant.kind()) {
    case Value::Kind::None: return nullptr;
    case Value::Kind::Bool: return constant.to_bool();
    case Value::Kind::Int: return constant.to_int();
    case Value::Kind::Float: return {{"float", spell_float(constant.to_float())}};
    case Value::Kind::String: return constant.text();
    case Value::Kind::Dtype: return {{"dtype", spell_dtype(constant.dtype())}};
    case Value::Kind::Device: return {{"device", constant.device().str()}};
    default: throw Error("a dict has " + constant.str() + " as a key. Use strings or numbers");
  }
}

json outline_to_json(const Outline& outline) {
  switch (outline.form) {
    case Outline::Form::Constant: return constant_to_json(outline.constant);
    case Outline::Form::Input: return {{"input", outline.index}};
    case Outline::Form::Result: return {{"result", outline.index}};
    case Outline::Form::Number: return {{"number", outline.index}, {"kind", name_of(outline.kind)}};
    case Outline::Form::Container: break;
  }
  return {{"kind", name_of(outline.kind)},
          {"keys", array_of(outline.keys, constant_to_json)},
          {"items", array_of(outline.items, outline_to_json)}};
}

json access_to_json(const Access& access) {
  return {{"cell", access.cell}, {"value", outline_to_json(access.outline)}};
}

json place_to_json(const Input::Place& place) { return {{"input", place.input}, {"offset", place.offset}}; }

json input_to_json(const Input& input) {
  json fields = json::object();
  const auto add = [&](const char* name, const auto& field) {
    if (field) fields[name] = *field;
  };
  if (input.is_absent) fields["absent"] = true;
  add("gradient_of", input.gradient_of);
  if (input.window_on) fields["window_on"] = place_to_json(*input.window_on);
  add("requires_grad", input.requires_grad);
  add("has_grad", input.has_grad);
  add("storage_offset", input.storage_offset);
  add("same_as", input.same_as);
  if (input.is_distinct) fields["distinct"] = true;
  if (!input.lies_at.empty()) fields["lies_at"] = array_of(input.lies_at, place_to_json);
  if (input.is_apart) fields["apart"] = true;
  if (input.bumps > 0) fields["bumps"] = input.bumps;
  add("sets_requires_grad", input.sets_requires_grad);
  add("sets_grad", input.sets_grad);
  if (input.discards_old_grad) fields["discards_old_grad"] = true;
  return fields;
}

json source_to_json(const runtime::Parameters::Source& source) {
  return {{"slot", source.slot},
          {"from", kSourceNames[static_cast<size_t>(source.kind)]},
          {"index", source.index},
          {"dim", source.dim}};
}

json result_to_json(const Result& result) {
  return {{"from", kOriginNames[static_cast<size_t>(result.from)]},
          {"index", result.index},
          {"as", kRelationNames[static_cast<size_t>(result.as)]},
          {"dtype", spell_dtype(result.placed.dtype)},
          {"sizes", array_of(result.placed.sizes, write_expression)},
          {"strides", array_of(result.placed.strides, write_expression)},
          {"offset", write_expression(result.placed.offset)}};
}

class ManifestWriter {
 public:
  Archive write(const Saved& saved) && {
    json manifest = {{"name", saved.name},
                     {"parameters", saved.parameters.names},
                     {"positional", saved.parameters.positional},
                     {"freeze", saved.freeze}};
    manifest["variants"] = array_of(saved.variants, [&](const Variant& variant) { return add_variant(variant); });
    manifest["state"] = array_of(saved.state, [&](const Cell& cell) { return add_cell(cell); });
    manifest["tensors"] = std::move(tensors_);
    return {manifest.dump(), std::move(blocks_)};
  }

 private:
  json add_variant(const Variant& variant) {
    const bool has_autocast = variant.autocast != c10::ScalarType::Undefined;
    return {{"graph", add_text(write_graph(variant.graph))},
            {"grad_mode", variant.grad_mode},
            {"autocast", has_autocast ? json(spell_dtype(variant.autocast)) : json()},
            {"default_dtype", spell_dtype(variant.default_dtype)},
            {"arguments", outline_to_json(variant.arguments)},
            {"reads", array_of(variant.reads, access_to_json)},
            {"number_count", variant.number_count},
            {"inputs", array_of(variant.inputs, input_to_json)},
            {"sources", array_of(variant.sources, source_to_json)},
            {"results", array_of(variant.results, result_to_json)},
            {"numbers", array_of(variant.numbers, write_expression)},
            {"returns", outline_to_json(variant.returns)},
            {"writes", array_of(variant.writes, access_to_json)}};
  }

  json add_cell(const Cell& cell) {
    runtime::Tensors tensors;
    const Outline outline = outline_of(cell.value, tensors);
    return {{"name", cell.name},
            {"value", outline_to_json(outline)},
            {"tensors", array_of(tensors, [&](const at::Tensor& tensor) { return add_tensor(tensor); })}};
  }

  /// A gradient comes before its tensor.
  size_t add_tensor(const at::Tensor& tensor) {
    if (const auto known = positions_.find(tensor.unsafeGetTensorImpl()); known != positions_.end())
      return known->second;
    require_plain(tensor);
    json entry = {{"block", add_block(tensor.storage())}, {"dtype", spell_dtype(tensor.scalar_type())},
                  {"sizes", tensor.sizes().vec()},        {"strides", tensor.strides().vec()},
                  {"offset", tensor.storage_offset()},    {"requires_grad", tensor.requires_grad()}};
    if (const at::Tensor& grad = runtime::gradient_of(tensor); grad.defined()) entry["grad"] = add_tensor(grad);
    tensors_.push_back(std::move(entry));
    return positions_[tensor.unsafeGetTensorImpl()] = tensors_.size() - 1;
  }

  static void require_plain(const at::Tensor& tensor) {
    if (!is_plain(tensor)) throw Error("its state has a tensor that is not a plain, dense one on the CPU");
  }

  size_t add_block(const c10::Storage& storage) {
    const auto [known, is_new] = positions_.try_emplace(storage.unsafeGetStorageImpl(), blocks_.size());
    if (is_new) blocks_.push_back(storage);
    return known->second;
  }

  size_t add_text(const std::string& text) {
    const c10::Storage storage(c10::Storage::use_byte_size_t(), text.size(), c10::GetCPUAllocator());
    std::memcpy(storage.mutable_data(), text.data(), text.size());
    return add_block(storage);
  }

  json tensors_ = json::array();
  std::vector<c10::Storage> blocks_;
  /// Of each tensor among the tensors, and of each storage among the blocks.
  std::unordered_map<const void*, size_t> positions_;
};

}  // namespace

Archive write_manifest(const Saved& saved) {
  try {
    return ManifestWriter().write(saved);
  } catch (const json::type_error&) {
    throw Error("it has a string that is not UTF-8");
  }
}

}  // namespace fusee::store

#include "store/read_variant.h"

#include <fusee/error.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/spelling.h"
#include "store/graph_text.h"
#include "store/manifest_words.h"
#include "store/words.h"
#include "sym/scope.h"

namespace fusee::store {
namespace {

using As = runtime::Boundary::Result::As;
using From = runtime::Boundary::Result::From;
using Source = runtime::Parameters::Source;

/// Far enough from overflow that a few can be added.
constexpr int64_t kMostOffset = sym::kSizeBounds.hi;
constexpr int kMostNumbers = 1 << 20;

c10::Device read_device(const Field& field) {
  try {
    return {field.text()};
  } catch (const c10::Error&) {
    field.reject("is not a device");
  }
}

Value read_constant(const Field& field) {
  if (field.json().is_null()) return {};
  if (field.json().is_boolean()) return field.flag();
  if (field.json().is_number()) return field.integer();
  if (field.json().is_string()) return field.text();
  if (const auto number = field.find("float")) return read_float(number->text());
  if (const auto dtype = field.find("dtype")) return read_dtype(dtype->text());
  return read_device(field["device"]);
}

Value::Kind read_kind(const Field& field, Value::Kind first, Value::Kind last) {
  const auto kind = static_cast<Value::Kind>(field.choice(kKindNames));
  if (kind < first || kind > last) field.reject("is of no use there");
  return kind;
}

Outline read_container(const Field& field, const Holes& holes, int depth) {
  using Kind = Value::Kind;
  if (depth == kDeepestValue) field.reject(c10::str("is nested more than ", kDeepestValue, " deep"));
  Outline outline{.form = Outline::Form::Container, .kind = read_kind(field["kind"], Kind::Tuple, Kind::Record)};
  for (const Field& key : field["keys"].items()) outline.keys.push_back(read_constant(key));
  for (const Field& item : field["items"].items()) outline.items.push_back(read_outline(item, holes, depth + 1));
  const bool has_keys = outline.kind >= Kind::Dict || (outline.kind == Kind::Tuple && !outline.keys.empty());
  if (outline.keys.size() != (has_keys ? outline.items.size() : 0)) field["keys"].reject("do not fit the items");
  return outline;
}

class VariantReader {
 public:
  VariantReader(graph::Graph graph, size_t cells) : variant_{.graph = std::move(graph)}, cells_(cells) {}

  Variant read(const Field& field) && {
    variant_.grad_mode = field["grad_mode"].flag();
    if (const auto autocast = field.find("autocast")) variant_.autocast = read_dtype(autocast->text());
    variant_.default_dtype = read_dtype(field["default_dtype"].text());
    variant_.number_count = static_cast<int>(field["number_count"].integer(0, kMostNumbers));

    for (const Field& result : field["results"].items()) variant_.results.push_back(read_result(result));
    variant_.numbers = read_expressions(field["numbers"].items());
    const Holes given{input_count(), variant_.results.size(), variant_.numbers.size()};
    variant_.returns = read_outline(field["returns"], given);
    variant_.writes = read_accesses(field["writes"], given);

    const Holes brought{input_count(), 0, static_cast<size_t>(variant_.number_count)};
    variant_.arguments = read_outline(field["arguments"], brought);
    variant_.reads = read_accesses(field["reads"], brought);
    for (const Field& input : field["inputs"].items(input_count())) variant_.inputs.push_back(read_input(input));
    if (variant_.inputs.size() != input_count()) field["inputs"].reject("are not those of the graph");
    for (const Field& source : field["sources"].items()) variant_.sources.push_back(read_source(source));
    check_origins(field["inputs"]);
    return std::move(variant_);
  }

 private:
  size_t input_count() const { return variant_.graph.inputs().size(); }
  const graph::Type& type_of(int input) const { return variant_.graph.type(variant_.graph.inputs()[input]); }

  sym::Exprs read_expressions(const std::vector<Field>& fields) const {
    sym::Exprs expressions;
    for (const Field& field : fields) expressions.push_back(read_expression(field.text(), variant_.graph.scope.get()));
    return expressions;
  }

  std::vector<Access> read_accesses(const Field& field, const Holes& holes) const {
    std::vector<Access> accesses;
    for (const Field& access : field.items()) {
      accesses.push_back({access["cell"].position(cells_), read_outline(access["value"], holes)});
    }
    return accesses;
  }

  Result read_result(const Field& field) const {
    Result result{static_cast<From>(field["from"].choice(kOriginNames)),
                  static_cast<As>(field["as"].choice(kRelationNames))};
    const std::array counts{input_count(), variant_.graph.outputs.size(), variant_.results.size()};
    result.index = field["index"].position(counts[static_cast<size_t>(result.from)]);
    if (result.as == As::Restrided && result.from != From::Output) field["as"].reject("is of no use there");
    result.placed.dtype = read_dtype(field["dtype"].text());
    result.placed.sizes = read_expressions(field["sizes"].items(graph::kMostDimensions));
    result.placed.strides = read_expressions(field["strides"].items(graph::kMostDimensions));
    if (result.placed.strides.size() != result.placed.sizes.size()) field["strides"].reject("do not fit the sizes");
    result.placed.offset = read_expression(field["offset"].text(), variant_.graph.scope.get());
    return result;
  }

  static Input::Place read_place(const Field& field, size_t inputs) {
    return {field["input"].position(inputs), field["offset"].integer(-kMostOffset, kMostOffset)};
  }

  Input read_input(const Field& field) const {
    const auto flag = [&](const char* name) {
      const std::optional<Field> found = field.find(name);
      return found ? std::optional(found->flag()) : std::nullopt;
    };
    Input input{.is_absent = flag("absent").value_or(false),
                .requires_grad = flag("requires_grad"),
                .has_grad = flag("has_grad"),
                .is_distinct = flag("distinct").value_or(false),
                .is_apart = flag("apart").value_or(false),
                .sets_requires_grad = flag("sets_requires_grad"),
                .discards_old_grad = flag("discards_old_grad").value_or(false)};
    const size_t earlier = variant_.inputs.size();
    if (const auto owner = field.find("gradient_of")) input.gradient_of = owner->position(earlier);
    if (const auto place = field.find("window_on")) input.window_on = read_place(*place, earlier);
    if (const auto offset = field.find("storage_offset")) input.storage_offset = offset->integer(0, kMostOffset);
    if (const auto other = field.find("same_as")) input.same_as = other->position(earlier);
    if (const auto places = field.find("lies_at")) {
      for (const Field& place : places->items()) input.lies_at.push_back(read_place(place, input_count()));
    }
    if (const auto bumps = field.find("bumps")) input.bumps = bumps->integer(0, std::numeric_limits<int32_t>::max());
    if (const auto result = field.find("sets_grad")) {
      input.sets_grad = static_cast<int>(result->integer(-1, std::ssize(variant_.results) - 1));
    }
    return input;
  }

  Source read_source(const Field& field) const {
    Source source{static_cast<Source::Kind>(field["from"].choice(kSourceNames))};
    source.slot = field["slot"].position(variant_.graph.scope ? variant_.graph.scope->free_count() : 0);
    const bool is_number = source.kind == Source::Kind::Number;
    source.index = field["index"].position(is_number ? variant_.number_count : input_count());
    if (is_number) return source;
    if (!is_checked(source.index)) field["index"].reject("is of no use there");
    source.dim = field["dim"].position(type_of(source.index).rank());
    return source;
  }

  /// Whether a call has it, and checks its type, before it opens the windows.
  bool is_checked(int input) const { return !variant_.inputs[input].is_absent && !variant_.inputs[input].window_on; }

  void check_origins(const Field& field) const {
    std::vector<bool> is_passed(input_count());
    mark_inputs(variant_.arguments, is_passed);
    for (const Access& read : variant_.reads) mark_inputs(read.outline, is_passed);
    const std::vector<bool> is_used = used_inputs(variant_);
    for (int i = 0; i < std::ssize(variant_.inputs); ++i) {
      const Input& input = variant_.inputs[i];
      const std::array<bool, 4> origins{is_passed[i], input.is_absent, input.gradient_of.has_value(),
                                        input.window_on.has_value()};
      if (std::ranges::count(origins, true) != 1 || (input.is_absent && is_used[i])) field.reject("lack an origin");
      const auto is_unchecked = [&](const Input::Place& place) { return !is_checked(place.input); };
      const bool is_misplaced = input.window_on ? !type_of(i).is_constant() || is_unchecked(*input.window_on) ||
                                                      input.same_as || input.is_distinct || !input.lies_at.empty()
                                                : i > 0 && variant_.inputs[i - 1].window_on;
      if (is_misplaced || std::ranges::any_of(input.lies_at, is_unchecked)) field.reject("have a misplaced window");
    }
  }

  Variant variant_;
  size_t cells_;
};

}  // namespace

Outline read_outline(const Field& field, const Holes& holes, int depth) {
  using Form = Outline::Form;
  if (!field.json().is_object()) return {.constant = read_constant(field)};
  if (const auto input = field.find("input")) return {.form = Form::Input, .index = input->position(holes.inputs)};
  if (const auto result = field.find("result")) return {.form = Form::Result, .index = result->position(holes.results)};
  if (const auto number = field.find("number")) {
    return {Form::Number, read_kind(field["kind"], Value::Kind::Bool, Value::Kind::Float),
            number->position(holes.numbers)};
  }
  return field.find("items") ? read_container(field, holes, depth) : Outline{.constant = read_constant(field)};
}

Variant read_variant(const Field& field, graph::Graph graph, size_t cells) {
  return VariantReader(std::move(graph), cells).read(field);
}

}  // namespace fusee::store

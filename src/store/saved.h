// A function as a file holds it: plain data that names nothing of the process that traced it. docs/file-format.md says
// what each part means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/boundary.h"
#include "store/outline.h"
#include "store/parameter_names.h"

namespace fusee::store {

/// What a variant asks of one input of its graph, beyond the type that the graph gives it, and what it does to it
/// besides the graph's writes. Numbers are positions among the inputs.
struct Input {
  /// An input and a distance in elements from its first one.
  struct Place {
    int input = 0;
    int64_t offset = 0;
  };

  /// Nothing uses it, so it is not kept, and a blank tensor stands in.
  bool is_absent = false;
  /// It is not passed, but is the `.grad` of an earlier input, or a window on the memory of one.
  std::optional<int> gradient_of;
  std::optional<Place> window_on;

  std::optional<bool> requires_grad;
  std::optional<bool> has_grad;
  std::optional<int64_t> storage_offset;
  std::optional<int> same_as;
  /// Of all that are, no two are one tensor.
  bool is_distinct = false;
  std::vector<Place> lies_at;
  /// Of all that are, none that is written overlaps another.
  bool is_apart = false;

  /// How much its version rises.
  uint32_t bumps = 0;
  std::optional<bool> sets_requires_grad;
  /// The result that becomes its `.grad`, or -1 for none.
  std::optional<int> sets_grad;
  bool discards_old_grad = false;
};

/// A tensor that a call makes from an input, an output of the graph or an earlier result.
struct Result {
  runtime::Boundary::Result::From from = {};
  runtime::Boundary::Result::As as = {};
  int index = 0;
  graph::Placed placed;
};

/// A place in the state, as a variant reads or writes it.
struct Access {
  int cell = 0;
  Outline outline;
};

struct Variant {
  graph::Graph graph;
  /// The modes that it was traced in. `autocast` is Undefined where that was off.
  bool grad_mode = false;
  c10::ScalarType autocast = c10::ScalarType::Undefined;
  c10::ScalarType default_dtype = c10::kFloat;

  /// A dict from their names.
  Outline arguments;
  std::vector<Access> reads;
  /// How many numbers those two bring.
  int number_count = 0;
  /// Windows come last.
  std::vector<Input> inputs;
  std::vector<runtime::Parameters::Source> sources;

  std::vector<Result> results;
  /// The words of the numbers that a call gives.
  sym::Exprs numbers;
  Outline returns;
  std::vector<Access> writes;
};

/// For each input, whether a call needs it for more than its type.
std::vector<bool> used_inputs(const Variant& variant);

/// What lasts from call to call: a weight, a learning rate, a count of steps.
struct Cell {
  std::string name;
  Value value;
};

struct Saved {
  /// As messages speak of it.
  std::string name;
  ParameterNames parameters;
  bool freeze = false;
  /// Its tensors have their `.grad` and `requires_grad`.
  std::vector<Cell> state;
  std::vector<Variant> variants;
};

}  // namespace fusee::store

// A Python call, as the core sees it.
#pragma once

#include <optional>

#include "api/function.h"
#include "binding/function_modes.h"
#include "binding/recipe.h"

namespace fusee::binding {

/// The tensors of a traced call, each in the order in which they were declared.
struct Example {
  py::list inputs;
  py::list made;
};

/// What all the calls of one function share.
struct Callee {
  py::object source;
  /// The source is a graph from Dynamo, which has already guarded the state and applied torch function modes.
  bool is_dynamo_graph = false;
  /// Set if what varies is known: Dynamo says so, or the function cannot do with symbols.
  std::optional<StandIns::Variation> variation = {};
  /// The positions of the arguments that are parameters and buffers of a graph from Dynamo.
  std::vector<int> state_arguments = {};
  /// Whether it has raised when it was given symbols, and not without them. It gets none from then on.
  bool rejects_symbols = false;
  /// Whether the next call of `forgive` succeeds.
  bool is_forgiving = false;
  /// Owns all that the signatures point to, so that the garbage collector can find cycles through them.
  py::list kept = py::list();
  /// If not null, a trace leaves its tensors here.
  Example* example = nullptr;

  /// A first call may set up state in a way that compiled code could not, and leave nothing of the kind for the next.
  /// Whether this trace may be dropped in that hope, rather than refused.
  bool forgive() { return std::exchange(is_forgiving, false); }
};

/// The arguments of a vectorcall.
struct Arguments {
  PyObject* const* values = nullptr;
  Py_ssize_t positional = 0;
  PyObject* keywords = nullptr;  ///< A tuple of names, or null.

  size_t size() const { return positional + (keywords ? PyTuple_GET_SIZE(keywords) : 0); }
  /// The values, then the torch function modes in force: both are what a pattern calls arguments.
  state::Objects with_modes() const;
  py::object pass_to(py::handle function) const;
};

struct Signature final : api::Signature {
  /// Where a call finds one of the objects that the recipe needs.
  struct Found {
    state::NodeId node;
    PyObject* constant;  ///< If it has no node.
  };

  explicit Signature(state::Pattern pattern) : pattern(std::move(pattern)) {}

  bool recurs() const override { return fits_what_it_left; }

  state::Pattern pattern;
  Overrides overrides = {};
  Py_ssize_t positional = 0;
  PyObject* keywords = nullptr;
  std::vector<state::NodeId> inputs;
  /// Absent if the call cannot be repeated, and so was refused.
  std::optional<Recipe> recipe;
  std::vector<Found> found;
  bool fits_what_it_left = true;
};

class Call final : public api::Invocation {
 public:
  Call(Callee& callee, const Arguments& arguments) : callee_(callee), arguments_(arguments) {}

  bool bind(const api::Signature& candidate, runtime::Tensors& inputs, runtime::Words& numbers) override;
  void deliver(const api::Signature& signature, runtime::Tensors& results, const runtime::Words& numbers) override;
  void run_eagerly() override;
  std::unique_ptr<api::Signature> trace(tracing::Tracer& tracer) override;
  void warn(const std::string& message) override;
  std::string location() override;
  api::Labels label(const api::Signature& signature) override;
  std::string tell_difference(const api::Signature& signature) override;
  void run_long(c10::function_ref<void()> work) override;

  py::object take_result() { return std::move(result_); }

 private:
  Callee& callee_;
  Arguments arguments_;
  /// Owned, as other threads may change the state between `bind` and `deliver`.
  Held found_;
  py::object result_;
};

}  // namespace fusee::binding

// How to make a call's result, and its writes to Python objects, again around other tensors and numbers.
#pragma once

#include <span>
#include <stdexcept>
#include <vector>

#include "binding/stand_ins.h"
#include "runtime/tensors.h"
#include "state/changes.h"
#include "state/pattern.h"

namespace fusee::binding {

/// Its text is a reason for Tracer::refuse.
class Unrepeatable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Held = c10::SmallVector<py::object, 8>;

/// Objects that the call made are made anew, with the same types and sharing and without running their constructors.
/// Objects that it found are looked up anew.
class Recipe {
 public:
  struct Trace {
    const state::Snapshot& snapshot;
    const StandIns& stand_ins;
    const std::vector<state::Change>& changes;
    py::handle result;
  };

  /// What the call made, of all that it returns and stores.
  struct Made {
    runtime::Tensors tensors;
    std::vector<sym::Number> numbers;
    /// Those that the recipe fills in.
    std::vector<py::object> objects;
  };

  /// Throws Unrepeatable.
  Recipe(const Trace& trace, state::Keeper& keeper, Made& made);
  /// What the constructor would find. Nothing, if it would throw.
  static Made survey(const Trace& trace);

  /// The objects of the snapshot that the result holds, or that are written.
  const std::vector<state::RecordId>& found() const { return found_; }
  /// Makes the writes and returns the result. The arguments stand for those of the trace, and are consumed.
  /// The traced call passes the objects that it `made`, to be filled in again: its hooks may hold them.
  py::object follow(std::span<py::object> found, std::span<at::Tensor> tensors, const runtime::Words& numbers,
                    std::span<const py::object> made = {}) const;

  using StepId = int32_t;
  static constexpr StepId kAbsent = -1;

  /// Gives one object.
  struct Step {
    enum class Kind : uint8_t { Constant, Found, Tensor, Number, Tuple, Empty };

    Kind kind = Kind::Constant;
    PyObject* object = nullptr;  ///< The constant, or the type.
    int index = 0;               ///< Among the found objects, the made ones, the tensors or the numbers.
    sym::Number::Kind number = {};
    std::vector<StepId> items;  ///< Of a tuple.
  };

  /// Writes to one object, once all exist: they may form cycles.
  struct Fill {
    StepId target = kAbsent;
    state::Items replaced = state::Items::None;
    std::vector<StepId> items;
    std::vector<std::pair<state::Slot, StepId>> slots;
  };

  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<Fill>& fills() const { return fills_; }
  StepId result() const { return result_; }

 private:
  class Writer;

  std::vector<Step> steps_;
  std::vector<Fill> fills_;
  std::vector<state::RecordId> found_;
  StepId result_ = kAbsent;
};

}  // namespace fusee::binding

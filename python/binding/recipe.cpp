#include "binding/recipe.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/StringUtil.h>

#include <unordered_map>

#include "state/hazards.h"
#include "state/number.h"
#include "state/tensors.h"
#include "state/value.h"
#include "symbolic/operand.h"

namespace fusee::binding {
namespace {

using state::Items;
using state::Role;

constexpr int kMaxDepth = 500;

/// An instance as `__new__` leaves it.
py::object make_empty(PyTypeObject* type) {
  return state::checked(state::native_base(type)->tp_new(type, py::tuple().ptr(), nullptr));
}

/// Whether the object that the trace made can serve every call.
bool is_constant(PyObject* object, Role role) {
  if (role == Role::Function) return !PyFunction_GET_CLOSURE(object) && !PyFunction_GET_DEFAULTS(object);
  return role == Role::Value || role == Role::Opaque || role == Role::Module || PyType_Check(object);
}

}  // namespace

class Recipe::Writer {
 public:
  Writer(Recipe& recipe, const Trace& trace, state::Keeper& keeper, Made& made)
      : recipe_(recipe), trace_(trace), keeper_(keeper), made_(made) {}

  void write() {
    deed_ = "returns";
    recipe_.result_ = step_for(trace_.result.ptr());
    deed_ = "stores";
    for (const state::Change& change : trace_.changes) add_change(change);
  }

 private:
  void add_change(const state::Change& change) {
    const state::Record& record = trace_.snapshot.records()[change.record];
    PyObject* object = record.object.ptr();
    if (change.in_items && record.is_oversized()) {
      throw Unrepeatable(c10::str("it changes a ", state::class_name(object), " that has too many items to watch. ",
                                  "Change it outside the function."));
    }
    add_fill(found(change.record), object, change.in_items ? record.anatomy.items : Items::None, change.slots);
  }

  StepId step_for(PyObject* object) {
    if (!object) return kAbsent;
    if (const auto known = steps_.find(object); known != steps_.end()) return known->second;
    state::RecordId record = trace_.stand_ins.record_of(object);
    if (record == state::kLeaf) record = trace_.snapshot.find(object);
    if (record != state::kLeaf) return found(record);

    const state::Anatomy anatomy = state::anatomy_of(object);
    if (is_constant(object, anatomy.role)) return add({.object = keeper_.keep(object)});
    if (anatomy.role == Role::Symbol)
      return steps_[object] = make_number(symbolic::operand_of(py::handle(object)).value());
    if (PySlice_Check(object)) {
      const py::object slice = symbolic::pinned(object);
      if (state::is_value(slice.ptr())) return add({.object = keeper_.keep(slice)});
    }
    const bool can_be_made = anatomy.role == Role::Data || anatomy.role == Role::Tensor;
    if (!can_be_made || Py_TYPE(object)->tp_finalize) give_up_on(object);
    return make(object, anatomy);
  }

  StepId make_number(const symbolic::Operand& operand) {
    if (!operand.symbols) return add({.object = keeper_.keep(operand.example())});
    made_.numbers.push_back(operand.number);
    return add({.kind = Step::Kind::Number,
                .object = state::as_object(operand.type),
                .index = static_cast<int>(made_.numbers.size() - 1),
                .number = operand.number.kind()});
  }

  StepId make(PyObject* object, const state::Anatomy& anatomy) {
    if (++depth_ > kMaxDepth) throw Unrepeatable(c10::str("it ", deed_, " objects nested too deeply. Flatten them."));
    const auto leave = c10::make_scope_exit([&] { --depth_; });

    Step step{.kind = Step::Kind::Empty,
              .object = keeper_.keep(state::as_object(Py_TYPE(object))),
              .index = static_cast<int>(made_.objects.size())};
    if (anatomy.role == Role::Tensor) {
      step.kind = Step::Kind::Tensor;
      step.index = static_cast<int>(made_.tensors.size());
      made_.tensors.push_back(THPVariable_Unpack(object));
    } else if (anatomy.items == Items::Tuple) {
      step.kind = Step::Kind::Tuple;
      step.items = steps_for_items(object, Items::Tuple);
      if (const auto known = steps_.find(object); known != steps_.end()) return known->second;  // Through a cycle.
    }
    const StepId id = steps_[object] = add(std::move(step));
    if (state::is_wrapper_tensor(object)) return id;  // It comes whole.
    made_.objects.push_back(state::borrowed(object));
    add_fill(id, object, anatomy.items == Items::Tuple ? Items::None : anatomy.items, state::slots_of(object, anatomy));
    return id;
  }

  StepId found(state::RecordId record) {
    const auto [known, is_new] = found_.try_emplace(record);
    if (is_new) {
      known->second = add({.kind = Step::Kind::Found, .index = static_cast<int>(recipe_.found_.size())});
      recipe_.found_.push_back(record);
    }
    return known->second;
  }

  void add_fill(StepId target, PyObject* object, Items replaced, std::span<const state::Slot> slots) {
    if (replaced == Items::None && slots.empty()) return;
    Fill fill{target, replaced, steps_for_items(object, replaced), {}};
    for (const state::Slot& slot : slots) {
      if (state::is_torch_note(slot.name)) continue;
      keeper_.keep(slot.name);
      fill.slots.emplace_back(slot, step_for(state::read_slot(object, slot)));
    }
    recipe_.fills_.push_back(std::move(fill));
  }

  std::vector<StepId> steps_for_items(PyObject* container, Items items) {
    state::Objects scratch;
    std::vector<StepId> steps;
    for (PyObject* item : state::read_items(container, items, scratch)) steps.push_back(step_for(item));
    return steps;
  }

  StepId add(Step step) {
    recipe_.steps_.push_back(std::move(step));
    return static_cast<StepId>(recipe_.steps_.size() - 1);
  }

  [[noreturn]] void give_up_on(PyObject* object) const {
    throw Unrepeatable(c10::str("it ", deed_, " a new ", state::class_name(object), ", which compiled code cannot ",
                                "make. Use tensors, numbers, containers and plain objects, or make it outside the "
                                "function."));
  }

  Recipe& recipe_;
  const Trace& trace_;
  state::Keeper& keeper_;
  Made& made_;
  std::unordered_map<PyObject*, StepId> steps_;
  std::unordered_map<state::RecordId, StepId> found_;
  const char* deed_ = "";
  int depth_ = 0;
};

Recipe::Recipe(const Trace& trace, state::Keeper& keeper, Made& made) { Writer(*this, trace, keeper, made).write(); }

Recipe::Made Recipe::survey(const Trace& trace) {
  state::Keeper keeper{py::list()};
  Made made;
  try {
    const Recipe recipe(trace, keeper, made);
  } catch (const Unrepeatable&) {
    return {};
  }
  return made;
}

py::object Recipe::follow(std::span<py::object> found, std::span<at::Tensor> tensors, const runtime::Words& numbers,
                          std::span<const py::object> made) const {
  c10::SmallVector<py::object, 16> objects;
  const auto gather = [&](const std::vector<StepId>& steps) {
    state::Objects items;
    for (const StepId step : steps) items.push_back(objects[step].ptr());
    return items;
  };
  const auto take = [&](const Step& step) {
    auto* type = reinterpret_cast<PyTypeObject*>(step.object);
    switch (step.kind) {
      case Step::Kind::Found: return std::move(found[step.index]);
      case Step::Kind::Tensor: return state::wrap_tensor(std::move(tensors[step.index]), type);
      case Step::Kind::Number: return state::make_number(type, step.number, numbers[step.index]);
      case Step::Kind::Tuple: return state::make_tuple(type, gather(step.items));
      case Step::Kind::Empty: return made.empty() ? make_empty(type) : made[step.index];
      case Step::Kind::Constant: break;
    }
    return state::borrowed(step.object);
  };

  for (const Step& step : steps_) objects.push_back(take(step));
  for (const Fill& fill : fills_) {
    PyObject* target = objects[fill.target].ptr();
    if (fill.replaced != Items::None) state::write_items(target, fill.replaced, gather(fill.items));
    for (const auto& [slot, step] : fill.slots) {
      state::write_slot(target, slot, step == kAbsent ? nullptr : objects[step].ptr());
    }
  }
  return std::move(objects[result_]);
}

}  // namespace fusee::binding

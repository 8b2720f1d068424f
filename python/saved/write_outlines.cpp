#include "saved/write_outlines.h"

#include <fusee/error.h>

#include "saved/values.h"

namespace fusee::saved {
namespace {

using Step = binding::Recipe::Step;
using store::Outline;

PyTypeObject* type_of(const Step& step) { return reinterpret_cast<PyTypeObject*>(step.object); }

}  // namespace

RecipeOutliner::RecipeOutliner(const binding::Signature& signature, const PatternOutliner& pattern)
    : signature_(signature), steps_(signature.recipe->steps()), pattern_(pattern) {
  for (const binding::Recipe::Fill& fill : signature.recipe->fills()) fills_.emplace(fill.target, &fill);
}

Outline RecipeOutliner::outline(StepId id, const std::string& name, int depth) const {
  if (id == binding::Recipe::kAbsent) throw Error("it deletes " + name);
  const Step& step = steps_[id];
  switch (step.kind) {
    case Step::Kind::Constant: return outline_constant(step.object, name);
    case Step::Kind::Found: return outline_found(signature_.found[step.index], name);
    case Step::Kind::Number: return {Outline::Form::Number, store::kind_of(step.number), step.index};
    case Step::Kind::Tensor:
      require_plain_class(type_of(step), name);
      return {.form = Outline::Form::Result, .index = step.index};
    default: break;
  }
  require_room(depth, name);
  return step.kind == Step::Kind::Tuple ? outline_tuple(step, name, depth) : outline_instance(id, name, depth);
}

Outline RecipeOutliner::outline_found(const binding::Signature::Found& found, const std::string& name) const {
  if (found.node == state::kLeaf) reject_class(Py_TYPE(found.constant), name);
  if (const std::optional<int> input = pattern_.input_of(found.node))
    return {.form = Outline::Form::Input, .index = *input};
  throw Error(c10::str(name, " has a ", signature_.pattern.nodes()[found.node].type->tp_name, " that the function was ",
                       "given or closes over, and a saved one cannot hand that on. Use the tensors in it"));
}

Outline RecipeOutliner::outline_tuple(const Step& step, const std::string& name, int depth) const {
  Outline tuple{Outline::Form::Container, Value::Kind::Tuple};
  for (const StepId item : step.items) tuple.items.push_back(outline(item, name, depth + 1));
  // Both a namedtuple and a struct sequence name their fields here.
  const py::object fields = py::getattr(step.object, "__match_args__", py::tuple());
  if (py::len(fields) == tuple.items.size()) tuple.keys = to_value(fields, name).items();
  return tuple;
}

Outline RecipeOutliner::outline_instance(StepId id, const std::string& name, int depth) const {
  static const binding::Recipe::Fill kNothing;
  const auto found = fills_.find(id);
  const binding::Recipe::Fill& fill = found == fills_.end() ? kNothing : *found->second;
  const bool has_items = fill.replaced != state::Items::None;
  const std::optional<Value::Kind> kind = has_items ? kind_of(fill.replaced) : Value::Kind::Record;
  if (!kind) reject_class(type_of(steps_[id]), name);

  Outline container{Outline::Form::Container, *kind};
  for (const StepId item : fill.items) add_item(container, outline(item, name, depth + 1), name);
  // A dict of a class of its own, as transformers' outputs are, has its items as attributes too.
  if (*kind == Value::Kind::Dict && state::is_python_class(type_of(steps_[id]))) container.kind = Value::Kind::Record;
  if (has_items) return container;
  for (const auto& [slot, item] : fill.slots) {
    if (item == binding::Recipe::kAbsent || !slot.name || is_code(item)) continue;
    const std::string field(state::text_of(slot.name));
    container.keys.emplace_back(field);
    container.items.push_back(outline(item, c10::str(name, ".", field), depth + 1));
  }
  return container;
}

bool RecipeOutliner::is_code(StepId id) const {
  const Step& step = steps_[id];
  if (step.kind == Step::Kind::Constant) return PyCallable_Check(step.object) != 0;
  if (step.kind != Step::Kind::Found) return false;
  const auto& [node, constant] = signature_.found[step.index];
  return (node == state::kLeaf ? Py_TYPE(constant) : signature_.pattern.nodes()[node].type)->tp_call != nullptr;
}

}  // namespace fusee::saved

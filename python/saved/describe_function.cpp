#include "saved/describe_function.h"

#include <fusee/error.h>
#include <pybind11/stl.h>

#include <list>
#include <set>

#include "api/saved/saver.h"
#include "saved/places.h"
#include "saved/values.h"
#include "saved/write_outlines.h"
#include "state/tensors.h"
#include "state/value.h"

namespace fusee::saved {
namespace {

using binding::Recipe;
using state::NodeId;
using Edge = state::Pattern::Edge;

struct Assignment {
  NodeId owner;
  state::Slot slot;
  Recipe::StepId value;
};

/// A variant whose pattern the state matches now.
struct Current {
  const api::CompiledVariant& variant;
  const binding::Signature& signature;
  Places places;
  std::vector<Assignment> assignments;

  /// A container's items are all written at once, though most stay as they were.
  bool is_unchanged(const Edge& edge, const Recipe::Step& step) const {
    if (edge.varies) return false;
    if (step.kind == Recipe::Step::Kind::Constant) return edge.leaf && state::interchangeable(edge.leaf, step.object);
    if (step.kind != Recipe::Step::Kind::Found) return false;
    const auto& [node, constant] = signature.found[step.index];
    return edge.node == state::kLeaf ? edge.leaf == (constant ? constant : places.object(node)) : edge.node == node;
  }

  void find_assignments() {
    const std::vector<Recipe::Step>& steps = signature.recipe->steps();
    for (const Recipe::Fill& fill : signature.recipe->fills()) {
      if (steps[fill.target].kind != Recipe::Step::Kind::Found) continue;
      const NodeId owner = signature.found[steps[fill.target].index].node;
      if (owner == state::kLeaf || !places.object(owner)) {
        throw Error("it changes an object among its arguments. Return the new value, or close over the object");
      }
      for (const auto& [slot, value] : fill.slots) assignments.push_back({owner, slot, value});
      const std::vector<Edge>& edges = signature.pattern.nodes()[owner].item_edges;
      for (size_t i = 0; i < std::min(edges.size(), fill.items.size()); ++i) {
        if (!is_unchanged(edges[i], steps[fill.items[i]])) assignments.push_back({owner, edges[i].slot, fill.items[i]});
      }
    }
  }
};

class Describer {
 public:
  Describer(const api::Function& function, std::span<PyObject* const> bound, const store::ParameterNames& parameters)
      : bound_(bound.size()), parameters_(parameters), saver_(function, parameters) {
    for (const api::CompiledVariant* variant : function.variants()) {
      const auto& signature = static_cast<const binding::Signature&>(*variant->signature);
      const auto objects = signature.pattern.match_state(bound);
      if (!objects || std::cmp_less(signature.positional, bound_)) continue;
      Current& current = currents_.emplace_back(Current{*variant, signature, {signature.pattern, *objects, bound_}});
      current.find_assignments();
      for (const auto& [owner, slot, value] : current.assignments)
        assigned_.emplace(current.places.object(owner), slot);
    }
  }

  store::Saved describe() && {
    for (const Current& current : currents_) {
      PatternOutliner pattern(current.signature);
      api::Interface interface{.number_count = pattern.number_count()};
      add_arguments(current, pattern, interface);
      add_state(current, pattern, interface);
      const RecipeOutliner recipe(current.signature, pattern);
      interface.returns = recipe.outline(current.signature.recipe->result(), "the result");
      for (const auto& [owner, slot, value] : current.assignments) {
        const std::string name = current.places.name(owner, slot);
        if (pattern.has_taken(owner)) throw Error("it both replaces and changes " + current.places.name(owner));
        interface.writes.push_back({cell_at(current, owner, slot), recipe.outline(value, name)});
      }
      saver_.add(current.variant, std::move(interface));
    }
    return std::move(saver_).finish();
  }

 private:
  void add_arguments(const Current& current, PatternOutliner& pattern, api::Interface& interface) const {
    const binding::Signature& signature = current.signature;
    std::vector<std::string> keywords;
    if (signature.keywords) keywords = py::handle(signature.keywords).cast<std::vector<std::string>>();
    const size_t count = signature.positional - bound_ + keywords.size();
    interface.arguments = {store::Outline::Form::Container, Value::Kind::Dict};
    for (const auto& [name, given] : parameters_.arrange(count, keywords)) {
      const Edge& edge = signature.pattern.arguments()[bound_ + given];
      interface.arguments.keys.emplace_back(name);
      interface.arguments.items.push_back(pattern.outline(state::kLeaf, edge, name));
    }
    store::for_each_hole(interface.arguments, "", [&](const store::Outline& hole, const std::string& path) {
      if (hole.form != store::Outline::Form::Input || !current.places.object(signature.inputs[hole.index])) return;
      throw Error(c10::str("it was called with a tensor as ", path, " that it also closes over, as ",
                           current.places.name(signature.inputs[hole.index]), ". Call it with another"));
    });
  }

  void add_state(const Current& current, PatternOutliner& pattern, api::Interface& interface) {
    const std::vector<state::Pattern::Node>& nodes = current.signature.pattern.nodes();
    std::set<NodeId> weights;
    // A parent comes before its children, and takes them into its own cell.
    for (NodeId id = 0; id < std::ssize(nodes); ++id) {
      PyObject* object = current.places.object(id);
      if (!object || pattern.has_taken(id)) continue;
      if (nodes[id].root && pattern.input_of(id)) weights.insert(id);
      for_each_edge(nodes[id], [&](const Edge& edge) {
        if (edge.varies || assigned_.contains({object, edge.slot})) {
          const std::string name = current.places.name(id, edge.slot);
          interface.reads.push_back({cell_at(current, id, edge.slot), pattern.outline(id, edge, name)});
        } else if (pattern.input_of(edge.node)) {
          weights.insert(edge.node);
        }
      });
    }
    for (const NodeId node : weights) {
      const at::Tensor& tensor = THPVariable_Unpack(current.places.object(node));
      saver_.name_weight(tensor, current.places.name(node));
      interface.weights.push_back({*pattern.input_of(node), tensor});
    }
  }

  int cell_at(const Current& current, NodeId owner, const state::Slot& slot) {
    const Place place(current.places.object(owner), slot);
    if (const auto known = cells_.find(place); known != cells_.end()) return known->second;
    const std::string name = current.places.name(owner, slot);
    PyObject* value = current.places.read(owner, slot);
    return cells_[place] = saver_.add_cell(name, value ? to_value(value, name) : Value());
  }

  size_t bound_;
  const store::ParameterNames& parameters_;
  api::Saver saver_;
  std::list<Current> currents_;
  std::set<Place> assigned_;
  std::map<Place, int> cells_;
};

}  // namespace

store::Saved describe_function(const api::Function& function, std::span<PyObject* const> bound,
                               const store::ParameterNames& parameters) {
  return Describer(function, bound, parameters).describe();
}

}  // namespace fusee::saved

// Finds where a call differs from a pattern. `Pattern::match` only says that it does, and is built for speed.
#pragma once

#include <optional>

#include "report/paths.h"

namespace fusee::state {

class Pattern::Portrait {
 public:
  struct Difference {
    explain::Path path;
    /// What follows the path, as "is 3, and was 2".
    std::string change;
  };

  /// Both must outlive it.
  Portrait(const Pattern& pattern, const explain::Paths& paths) : pattern_(pattern), paths_(paths) {}

  /// The first one, for as many arguments as the pattern has.
  std::optional<Difference> compare(std::span<PyObject* const> arguments) &&;

 private:
  std::optional<Difference> compare_edge(NodeId owner, const Edge& edge, PyObject* value);
  std::optional<Difference> compare_node(NodeId id);
  std::optional<Difference> compare_items(NodeId id);
  std::optional<Difference> find_new_attribute(NodeId id) const;
  std::optional<Difference> find_twins() const;

  const Pattern& pattern_;
  const explain::Paths& paths_;
  /// What stands for each node. Owned, as reading a container may let other threads run.
  std::vector<py::object> objects_;
};

}  // namespace fusee::state

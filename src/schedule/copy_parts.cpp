#include "schedule/copy_parts.h"

#include <algorithm>
#include <map>

#include "graph/lifetimes.h"
#include "graph/rewriter.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::ValueId;

/// Whether it is a view of at most half of a value that the graph computes.
bool is_small_part(const graph::Graph& graph, ValueId value) {
  const ValueId base = graph::base_of(graph, value);
  return base != value && graph.position(base) >= 0 && graph.type(value).is_native() &&
         2 * graph.type(value).numel().estimate() <= graph.type(base).numel().estimate();
}

/// How a value is read: at first, and then after its first long wait.
struct Reading {
  int last_early = -1;
  /// What the later readers take.
  ValueId part = graph::kNone;
  bool has_other_readers = false;
};

std::vector<Reading> find_readings(const graph::Graph& graph, const graph::Lifetimes& lifetimes) {
  std::vector<Reading> readings(graph.value_count());
  for (int position = 0; position < std::ssize(graph.nodes()); ++position) {
    const Node& node = graph.nodes()[position];
    for (const ValueId input : node.inputs) {
      if (input == graph::kNone || node.kind == Kind::View) continue;
      Reading& reading = readings[graph::base_of(graph, input)];
      const bool is_late =
          reading.last_early >= 0 && lifetimes.distance(reading.last_early, position) > graph::kShortDistance;
      if (!is_late) {
        reading.last_early = position;
        continue;
      }
      if (reading.part == graph::kNone) reading.part = input;
      reading.has_other_readers = reading.has_other_readers || input != reading.part || node.kind != Kind::Elementwise;
    }
  }
  return readings;
}

}  // namespace

graph::Graph copy_parts(graph::Graph graph) {
  const graph::Lifetimes lifetimes(graph);
  const std::vector<Reading> readings = find_readings(graph, lifetimes);
  std::multimap<int, ValueId> parts_after;
  for (ValueId base = 0; base < graph.value_count(); ++base) {
    const auto& [last_early, part, has_other_readers] = readings[base];
    if (part != graph::kNone && !has_other_readers && is_small_part(graph, part) && graph.position(part) < last_early &&
        lifetimes.last_use(base) < std::ssize(graph.nodes())) {
      parts_after.emplace(last_early, part);
    }
  }
  if (parts_after.empty()) return graph;

  graph::Rewriter rewriter(graph);
  for (int position = 0; position < std::ssize(graph.nodes()); ++position) {
    rewriter.keep(rewriter.translate(graph.nodes()[position]));
    for (auto [entry, end] = parts_after.equal_range(position); entry != end; ++entry) {
      const graph::Type& type = graph.type(entry->second);
      Node copy;
      copy.inputs = {rewriter[entry->second]};
      copy.source = graph.definition(entry->second)->source;
      const graph::Type dense = graph::Type::dense(type.dtype, type.sizes, type.order());
      rewriter.replace(entry->second, rewriter.graph().add(std::move(copy), dense));
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::schedule

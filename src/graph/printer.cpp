#include "graph/printer.h"

#include <algorithm>
#include <locale>
#include <span>
#include <sstream>
#include <utility>

#include "graph/constants.h"
#include "graph/spelling.h"
#include "sym/printer.h"
#include "sym/scope_text.h"

namespace fusee::graph {
namespace {

enum class Literals : uint8_t { AsElements, AsBytes };

void print_value(std::ostream& out, ValueId value) {
  if (value == kNone) {
    out << '_';
  } else {
    out << '%' << value;
  }
}

void print_values(std::ostream& out, std::span<const ValueId> values) {
  write_each(out, values, [&](ValueId value) { print_value(out, value); });
}

void print_results(std::ostream& out, const Graph& graph, std::span<const ValueId> results) {
  write_each(out, results, [&](ValueId result) {
    print_value(out, result);
    if (result != kNone) write_type(out << ": ", graph.type(result));
  });
  if (!results.empty()) out << " = ";
}

void print_constant(std::ostream& out, const Call& call, size_t position) {
  const c10::IValue& constant = call.arguments[position].constant;
  const std::vector<c10::Argument>& formals = call.op.schema().arguments();
  if (position < formals.size()) {
    write_constant(out, constant, formals[position]);
  } else {
    write_constant(out, constant);
  }
}

void print_argument(std::ostream& out, const Call& call, size_t position, std::span<const ValueId> tensors) {
  const Argument& argument = call.arguments[position];
  const Brackets brackets = brackets_of(argument.form);
  out << (argument.written ? "written " : "") << brackets.open;
  if (argument.form == Argument::Form::Constant) print_constant(out, call, position);
  print_values(out, tensors);
  write_each(out, argument.numbers, [&](const sym::Number& number) { out << sym::WithKind{number}; });
  out << brackets.close;
}

void print_binding(std::ostream& out, const Binding& binding) {
  out << 'p' << binding.parameter << (binding.dim ? " = size(" : " = answer(") << binding.index;
  if (binding.dim) out << ", " << *binding.dim;
  out << ')';
}

void print_call(std::ostream& out, const Call& call, std::span<const ValueId> inputs) {
  out << "call " << call.op.operator_name() << '(';
  for (size_t position = 0; position < call.arguments.size(); ++position) {
    const size_t count = std::min<size_t>(call.arguments[position].tensors, inputs.size());
    print_argument(out << (position == 0 ? "" : ", "), call, position, inputs.first(count));
    inputs = inputs.subspan(count);
  }
  out << ')';
  if (!call.answers.empty()) {
    write_each(out << " answers(", call.answers, [&](const c10::IValue& answer) { write_constant(out, answer); });
    out << ')';
  }
  if (!call.bindings.empty()) {
    write_each(out << " binds(", call.bindings, [&](const Binding& binding) { print_binding(out, binding); });
    out << ')';
  }
  if (call.has_guessed_sizes) out << " guessed";
}

void print_primitive(std::ostream& out, const Node& node, Literals literals) {
  const bool is_elementwise = node.kind == Kind::Elementwise;
  print_values(out << (is_elementwise ? scalar::info(node.op).name : name_of(node.kind)) << '(', node.inputs);
  const char* separator = node.inputs.empty() ? "" : ", ";
  const auto field = [&](const char* start) -> std::ostream& { return out << std::exchange(separator, ", ") << start; };
  if (!is_elementwise && node.op != scalar::Op::Cast) field("op=") << scalar::info(node.op).name;
  if (!node.map.empty()) {
    write_exprs(field("map=["), node.map);
    out << ']';
  }
  if (node.offset != 0) field("offset=") << node.offset;
  if (!node.dims.empty()) {
    write_each(field("dims=["), node.dims, [&](int dim) { out << dim; });
    out << ']';
  }
  if (node.kind == Kind::Literal && literals == Literals::AsBytes) {
    write_bytes(field("value="), node.constant.toTensor());
  } else if (!node.constant.isNone()) {
    write_constant(field("value="), node.constant);
  }
  if (node.number != sym::Number()) field("number=") << sym::WithKind{node.number};
  out << ')';
}

void print_node(std::ostream& out, const Graph& graph, const Node& node, Literals literals) {
  print_results(out, graph, node.results);
  if (node.kind == Kind::Call && node.call) {
    print_call(out, *node.call, node.inputs);
  } else {
    print_primitive(out, node, literals);
  }
  if (!node.source) return;
  out << "  #" << (node.source->op.empty() ? "" : " ") << node.source->op;
  if (!node.source->location.empty()) write_quoted(out << ' ', node.source->location);
}

void print_lines(std::ostream& out, const Graph& graph, Literals literals) {
  // An input may have been added after a node. It stands where its number puts it, so that it is read back the same.
  ValueId next = 0;
  const auto print_inputs = [&] {
    for (; next < graph.value_count() && graph.definition(next) == nullptr; ++next) {
      print_results(out, graph, {&next, 1});
      out << "input\n";
    }
  };
  print_inputs();
  for (const Node& node : graph.nodes()) {
    print_node(out, graph, node, literals);
    out << '\n';
    for (const ValueId result : node.results) next = std::max(next, result + 1);
    print_inputs();
  }
  for (const Write& write : graph.writes) {
    print_value(out << "write ", write.input);
    print_value(out << " = ", write.value);
    out << '\n';
  }
  print_values(out << (graph.outputs.empty() ? "return" : "return "), graph.outputs);
  out << '\n';
}

}  // namespace

std::string print(const Graph& graph) {
  std::ostringstream out;
  print_lines(out, graph, Literals::AsElements);
  std::istringstream scope(graph.scope ? graph.scope->str() : "");
  for (std::string line; std::getline(scope, line);) out << "# " << line << '\n';
  return out.str();
}

std::string print(const Graph& graph, const Node& node) {
  std::ostringstream out;
  print_node(out, graph, node, Literals::AsElements);
  return out.str();
}

std::string print_exactly(const Graph& graph) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  if (graph.scope) {
    out << "scope\n";
    for (const std::string& statement : sym::ScopeText::write(*graph.scope)) out << "scope " << statement << '\n';
  }
  print_lines(out, graph, Literals::AsBytes);
  return std::move(out).str();
}

}  // namespace fusee::graph

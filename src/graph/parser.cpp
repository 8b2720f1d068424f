#include "graph/parser.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <utility>

#include "graph/constants.h"
#include "graph/failure.h"
#include "graph/spelling.h"
#include "sym/parser.h"
#include "sym/scanner.h"
#include "sym/scope_text.h"
#include "sym/work_limit.h"

namespace fusee::graph {
namespace {

template <class Found>
Found known(std::optional<Found> found, const char* what, std::string_view name) {
  if (!found) throw std::invalid_argument(c10::str("there is no ", what, " '", name, "'"));
  return *std::move(found);
}

c10::OperatorHandle operator_named(std::string_view name) {
  const size_t dot = std::min(name.find('.'), name.size());
  const c10::OperatorName parts(std::string(name.substr(0, dot)),
                                std::string(name.substr(std::min(dot + 1, name.size()))));
  const std::optional<c10::OperatorHandle> found = c10::Dispatcher::singleton().findSchema(parts);
  if (!found && !name.starts_with("aten::") && !name.starts_with("prim::")) {
    throw std::invalid_argument(
        c10::str("the operator ", name, " is not registered. Import or link its library first"));
  }
  return known(found, "operator", name);
}

/// A later release of an operator may take more arguments than the text has.
void add_default_arguments(Call& call) {
  const std::vector<c10::Argument>& formals = call.op.schema().arguments();
  while (call.arguments.size() < formals.size()) {
    const std::optional<c10::IValue>& value = formals[call.arguments.size()].default_value();
    if (!value) return;
    call.arguments.push_back({.constant = *value});
  }
}

/// Adds lines of text to a graph. The text must outlive it.
class LineParser {
 public:
  void add(std::string_view line) {
    scanner_ = sym::Scanner(line, graph_.scope.get());
    if (scanner_.at_end() || scanner_.accept("#")) return;
    if (scanner_.accept("return")) {
      read_outputs();
    } else if (scanner_.accept("scope")) {
      read_statement();
    } else if (scanner_.accept("write")) {
      read_write();
    } else {
      read_definition();
    }
    scanner_.expect_end();
  }

  Graph finish() && {
    if (graph_.scope) sym::ScopeText::check_resolved(*graph_.scope);
    return std::move(graph_);
  }

 private:
  struct Results {
    std::vector<std::string_view> names;
    std::vector<std::optional<Type>> types;
  };

  bool at_value() { return scanner_.next_is("%") || scanner_.next_is("_"); }

  ValueId read_value() {
    if (scanner_.accept("_")) return kNone;
    scanner_.expect("%");
    const std::string_view name = scanner_.word();
    const auto found = values_.find(name);
    if (found == values_.end()) throw std::invalid_argument(c10::str("%", name, " is not defined"));
    return found->second;
  }

  void define(std::string_view name, ValueId value) {
    if (value == kNone) return;
    if (!values_.emplace(name, value).second) throw std::invalid_argument(c10::str("%", name, " is defined twice"));
  }

  void read_statement() {
    if (graph_.value_count() > 0 || !graph_.nodes().empty()) throw std::invalid_argument("the scope must come first");
    if (graph_.scope) {
      sym::ScopeText::read(scanner_, *graph_.scope);
    } else {
      graph_.scope = std::make_shared<sym::Scope>();
    }
  }

  void read_outputs() {
    if (scanner_.at_end()) return;
    graph_.outputs.push_back(read_value());
    while (scanner_.accept(",")) graph_.outputs.push_back(read_value());
  }

  void read_write() {
    const ValueId input = read_value();
    scanner_.expect("=");
    graph_.writes.push_back({input, read_value()});
  }

  void read_result(Results& results) {
    results.names.emplace_back();
    results.types.emplace_back();
    if (scanner_.accept("_")) return;
    scanner_.expect("%");
    results.names.back() = scanner_.word();
    scanner_.expect(":");
    results.types.back() = read_type(scanner_);
  }

  void read_definition() {
    Results results;
    if (at_value()) scanner_.items_until("=", [&] { read_result(results); });
    const std::string_view head = scanner_.word();
    if (head == "input") {
      add_input(results);
      return;
    }
    Node node = head == "call" ? read_call() : read_primitive(head);
    if (scanner_.accept("#")) node.source = read_source();
    const Node& added = graph_.add(std::move(node), results.types);
    for (size_t i = 0; i < results.names.size(); ++i) define(results.names[i], added.results[i]);
  }

  void add_input(const Results& results) {
    const std::optional<Type> type = results.types.size() == 1 ? results.types[0] : std::nullopt;
    if (!type) throw std::invalid_argument("an input is one value");
    define(results.names[0], graph_.add_input(*type));
  }

  Node read_primitive(std::string_view head) {
    Node node;
    if (const std::optional<scalar::Op> op = scalar::op_named(head)) {
      node.op = *op;
    } else {
      node.kind = known(kind_named(head), "kind of node", head);
    }
    scanner_.expect("(");
    scanner_.items_until(")", [&] { read_field(node); });
    return node;
  }

  void read_field(Node& node) {
    if (at_value()) {
      node.inputs.push_back(read_value());
    } else if (scanner_.accept("op=")) {
      const std::string_view name = scanner_.word();
      node.op = known(scalar::op_named(name), "operation", name);
    } else if (scanner_.accept("map=[")) {
      node.map = read_exprs(scanner_, "]");
    } else if (scanner_.accept("offset=")) {
      node.offset = sym::parse(scanner_);
    } else if (scanner_.accept("dims=[")) {
      scanner_.items_until("]", [&] { node.dims.push_back(read_int_after("")); });
    } else if (scanner_.accept("value=")) {
      node.constant = read_constant(scanner_);
    } else if (scanner_.accept("number=")) {
      node.number = sym::parse_number(scanner_);
    } else {
      scanner_.fail("a value or a field");
    }
  }

  Node read_call() {
    Node node;
    node.kind = Kind::Call;
    Call call{operator_named(scanner_.word(":.")), {}, {}};
    scanner_.expect("(");
    scanner_.items_until(")", [&] { call.arguments.push_back(read_argument(node.inputs)); });
    add_default_arguments(call);
    if (scanner_.accept("answers("))
      scanner_.items_until(")", [&] { call.answers.push_back(read_constant(scanner_)); });
    if (scanner_.accept("binds(")) scanner_.items_until(")", [&] { call.bindings.push_back(read_binding()); });
    call.has_guessed_sizes = scanner_.accept("guessed");
    node.call = std::make_shared<const Call>(std::move(call));
    return node;
  }

  int read_int_after(std::string_view token) {
    scanner_.expect(token);
    const int64_t number = scanner_.integer();
    if (!std::in_range<int>(number)) throw std::invalid_argument(c10::str(number, " is out of range"));
    return static_cast<int>(number);
  }

  Binding read_binding() {
    Binding binding{.parameter = read_int_after("p")};
    scanner_.expect("=");
    const bool is_size = scanner_.next_is("size(");
    binding.index = read_int_after(is_size ? "size(" : "answer(");
    if (is_size) binding.dim = read_int_after(",");
    scanner_.expect(")");
    return binding;
  }

  Argument read_argument(std::vector<ValueId>& inputs) {
    Argument argument;
    argument.written = scanner_.accept("written");
    const auto read_tensor = [&] {
      inputs.push_back(read_value());
      ++argument.tensors;
    };
    if (at_value()) {
      argument.form = Argument::Form::Tensor;
      read_tensor();
    } else if (const std::optional<Argument::Form> form = accept_bracket(scanner_)) {
      argument.form = *form;
      scanner_.items_until(brackets_of(*form).close, [&] {
        if (*form < Argument::Form::Number) {
          read_tensor();
        } else {
          argument.numbers.push_back(sym::parse_number(scanner_));
        }
      });
    } else {
      argument.constant = read_constant(scanner_);
    }
    return argument;
  }

  std::shared_ptr<const Source> read_source() {
    Source source;
    if (!scanner_.at_end() && !scanner_.next_is("\"")) source.op = scanner_.word(":.");
    if (!scanner_.at_end()) source.location = scanner_.quoted();
    return std::make_shared<const Source>(std::move(source));
  }

  sym::Scanner scanner_{""};
  Graph graph_;
  std::unordered_map<std::string_view, ValueId> values_;
};

}  // namespace

Graph parse(std::string_view text) {
  const sym::WorkLimit limit(text.size());
  LineParser parser;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    with_context([&] { parser.add(line); }, "fusee: line ", number, " of the graph: ");
  }
  return with_context([&] { return std::move(parser).finish(); }, kInvalidGraph);
}

}  // namespace fusee::graph

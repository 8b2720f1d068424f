#include "store/graph_text.h"

#include <fusee/error.h>

#include <algorithm>
#include <locale>
#include <sstream>
#include <utility>

#include "graph/failure.h"
#include "graph/parser.h"
#include "graph/printer.h"
#include "store/check_graph.h"
#include "store/limits.h"
#include "sym/parser.h"
#include "sym/work_limit.h"

namespace fusee::store {
namespace {

/// The verifier shows a whole node, which may hold a large literal.
constexpr size_t kLongestCause = 1000;

/// The caller words the error, so it gets the bare cause.
template <class Work>
auto with_bare_cause(Work work) {
  try {
    return graph::with_context(work);
  } catch (const Error& error) {
    constexpr std::string_view kSignature = "fusee: ";
    std::string_view cause = error.what();
    if (cause.starts_with(kSignature)) cause.remove_prefix(kSignature.size());
    // It quotes the text, whose bytes may be no UTF-8, or may steer a terminal.
    std::string shown(cause.substr(0, kLongestCause));
    std::ranges::replace_if(shown, [](char c) { return (c < ' ' || c > '~') && c != '\n'; }, '?');
    throw Error(shown);
  }
}

void check_length(std::string_view text) {
  if (text.size() > kMostGraphBytes)
    throw Error(c10::str("a graph has more than the limit of ", kMostGraphBytes, " bytes"));
  if (std::cmp_greater(std::ranges::count(text, '\n'), kMostGraphLines)) {
    throw Error(c10::str("a graph has more than the limit of ", kMostGraphLines, " lines"));
  }
}

}  // namespace

std::string write_graph(const graph::Graph& graph) {
  check_operators(graph);
  std::string text = graph::print_exactly(graph);
  // A file that cannot be loaded must not be written, and only reading it tells for certain.
  read_graph(text);
  return text;
}

graph::Graph read_graph(std::string_view text) {
  check_length(text);
  return with_bare_cause([text] {
    graph::Graph graph = graph::parse(text);
    const sym::WorkLimit limit(text.size());
    check_graph(graph);
    return graph;
  });
}

std::string write_expression(const sym::Expr& expression) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << expression;
  return std::move(out).str();
}

sym::Expr read_expression(std::string_view text, const sym::Scope* scope) {
  return with_bare_cause([&] {
    const sym::WorkLimit limit(text.size());
    sym::Scanner scanner(text, scope);
    sym::Expr expression = sym::parse(scanner);
    scanner.expect_end();
    if (!is_over(expression, scope)) throw Error(c10::str(expression, " must be over the parameters of its graph"));
    return expression;
  });
}

}  // namespace fusee::store

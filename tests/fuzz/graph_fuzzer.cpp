// Any text is a graph or a fusee::Error: to the parser, to the verifier, and to the checks of a file.
#include <fusee/error.h>

#include <cstdint>
#include <string_view>

#include "graph/parser.h"
#include "graph/verifier.h"
#include "store/graph_text.h"
#include "sym/work_limit.h"

namespace fusee {
namespace {

void parse_and_verify(std::string_view text) {
  try {
    const graph::Graph graph = graph::parse(text);
    const sym::WorkLimit limit(text.size());
    graph::verify(graph);
    store::write_graph(store::read_graph(text));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

}  // namespace
}  // namespace fusee

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fusee::parse_and_verify({reinterpret_cast<const char*>(data), size});
  return 0;
}

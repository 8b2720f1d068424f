#include "explain/listing.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "driver/compile.h"
#include "support/compilation.h"

namespace fusee::explain {
namespace {

/// These lines tell the assembler and the debugger things, and a reader nothing.
constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"\t.cfi_", "\t.file", "\t.globl", "\t.p2align", "\t.section", "\t.size", "\t.text", "\t.type", ".Lfunc_end"});

/// The constants go after the code.
std::string for_readers(const std::string& assembly) {
  std::string code;
  std::string constants;
  bool is_constant = false;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    if (std::ranges::any_of(kBookkeeping, [&](std::string_view start) { return line.starts_with(start); })) continue;
    if (line.ends_with(':')) is_constant = line.starts_with(".LCPI");
    (is_constant ? constants : code) += line + '\n';
  }
  return code + constants;
}

/// Each symbol is printed with its bounds, as "s0{<64}", and those may hold symbols in turn.
std::string without_bounds(const std::string& loops) {
  std::string kept;
  int depth = 0;
  for (const char letter : loops) {
    depth += letter == '{' ? 1 : 0;
    if (depth == 0) kept += letter;
    depth -= letter == '}' ? 1 : 0;
  }
  return kept;
}

}  // namespace

Listing list_code(const Kernel& kernel) {
  Listing listing;
  std::vector<const loops::Nest*> nests;
  for (const loops::Nest& nest : kernel.nests) {
    listing.loops += (nests.empty() ? "" : "\nand at the same time:\n") + without_bounds(print(nest));
    nests.push_back(&nest);
  }
  const Compilation compilation;
  listing.assembly = for_readers(driver::make_jit().assembly(nests));
  return listing;
}

}  // namespace fusee::explain
